#include "config/config.h"
#include "keeper/keeper.h"
#include "keeper/lock.h"
#include "keeper/pass.h"
#include "keeper/store.h"
#include "plan/plan.h"
#include "postgres/postgres.h"
#include "report/make.h"

/* What finds the consumers on a real host: one source for PostgreSQL's clusters and one for the [reserve]
 * sections, and then NULL. They borrow the config and the options, and each is good for only one look. */
static Source **sources_make(const Config *config, const SourceOptions *options)
{
    Source *const all[] = { postgres_source(config, options), reserve_source(config), NULL };
    return memcpy(must(malloc(sizeof all)), all, sizeof all);
}

static void sources_free(Source ***sources)
{
    for (Source **source = *sources; *source; source++) {
        if ((*source)->finish)
            (*source)->finish(*source);
        free(*source);
    }
    free(*sources);
}

static KnobValue find_configured_gid(const char *group)
{
    KnobValue value = { 0 };
    gid_t gid;

    if (!text_equal(group, "auto") && !text_equal(group, "keep") && group_find(group, &gid) == 0)
        PRINT(value.text, "%u", gid);
    return value;
}

/* `hugekeep release` without --cluster gives back all pages. It takes the lock that a running daemon holds,
 * and `ret_fd` keeps that lock until the pass ends. So the release is refused while a daemon runs, which
 * would take the pages again, and no daemon can start in the middle of it. For any other pass this function
 * does nothing. */
static int keep_daemon_out(const LocalKeeper *keeper, const Intent *intent, int *ret_fd, Error *error)
{
    if (!intent->occasion->releases || intent->occasion->review != REVIEW_ALL)
        return 0;
    *ret_fd = lock_daemon(keeper->places.runtime_directory, error);
    if (*ret_fd == -EBUSY)
        error_set(error, 0,
                  "%s and would take the pages again; stop it first, or release one cluster with --cluster",
                  error->text);
    return MIN(*ret_fd, 0);
}

static int run_with(const LocalKeeper *local, const Config *config, int copy_fd, Intent intent, Report *ret,
                    Error *error)
{
    SourceOptions options = { local->what_if, local->watch_fd, local->places.runtime_directory };
    CLEANUP(sources_free) Source **sources = sources_make(config, &options);
    FileStore files = file_store(local->places, copy_fd);
    Keeper keeper = { kernel_real(), &files.store, sources, local->notify, local->stop, local->unlogged };

    intent.policy = config->policy;
    intent.configured_gid = find_configured_gid(intent.policy.shm_group);
    int r = keeper_run(&keeper, intent, ret, error);
    if (r < 0)
        return r;

    SET(ret->config_error, local->config_error);
    if (!local->config_error && intent.occasion->writes && occasion_is_whole_plan(intent.occasion))
        last_good_save(&local->places, config);
    return 0;
}

int local_run(const LocalKeeper *local, Intent intent, Report *ret, Error *error)
{
    AUTO_CLOSE int daemon_fd = -1;
    AUTO_CLOSE int opened_fd = -1;

    *ret = (Report){ 0 };
    int r = keep_daemon_out(local, &intent, &daemon_fd, error);
    if (r < 0)
        return r;
    /* A command that writes needs to know whether a daemon runs, since it may leave an allowance open only if
     * a daemon is there to close it later. It also has to update the copy of the account that the daemon
     * keeps in memory. A process that holds the daemon's lock itself must not call daemon_pid(), which opens
     * and closes the lock file, and so would drop the lock. */
    if (!intent.is_daemon && daemon_fd < 0 && intent.occasion->writes) {
        pid_t daemon = daemon_pid(local->places.runtime_directory);
        intent.daemon_runs = daemon != 0;
        opened_fd = daemon ? account_copy_open(daemon) : -1;
    }
    int copy_fd = local->account_copy_fd ? *local->account_copy_fd : opened_fd;

    intent.config_usec = local->config->read_usec;
    r = run_with(local, local->config, copy_fd, intent, ret, error);
    /* -ESTALE means that an `apply` with a newer config has finished while this pass looked at the
     * clusters. With its older config, this pass could put back pages that the `apply` has just given up.
     * So it reads the config again, and starts over. */
    while (r == -ESTALE) {
        CLEANUP(config_free) Config config = { 0 };
        intent.config_usec = now_usec();
        bool is_good = config_load(local->config_file, &config, &(Error){ 0 }) == 0;
        r = run_with(local, is_good ? &config : local->config, copy_fd, intent, ret, error);
    }
    return r;
}

bool local_answer_quickly(const Host *counters, const char *runtime_directory, Request *request, Answer *ret)
{
    FileStore files = file_store((Places){ .runtime_directory = runtime_directory }, -1);
    Host host = *counters;
    CLEANUP(state_free) State state = files.store.load(&files.store, &host, NULL);
    int pool = host_find_pool(&host, request->page_bytes);

    /* The account is taken to be up to date if the pool has as many pages in use as when it was saved. A
     * cluster that had started or stopped since would have changed that number. */
    if (pool >= 0 && (!state.has_account || state.in_use.in[pool] != pool_in_use(&host.pools[pool])))
        return false;
    host.now_usec = now_usec();
    collect_caller(kernel_real(), &host, request);
    *ret = answer_for_size(&host, request, fit_request(&host, &state, request));
    return true;
}
