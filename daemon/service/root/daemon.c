#include "service/service.h"

#include <systemd/sd-daemon.h>

#include "base/user.h"
#include "keeper/keeper.h"
#include "kernel/kernel.h"
#include "service/root/root.h"

#define BROKEN_CONFIG "Broken config, running on the last good one. "

/* The parts know nothing of each other; this file connects them. */
typedef struct {
    const DaemonOptions *options;
    Config config;
    Error config_error; /* empty while the config is good */
    Error *failure;     /* why the loop was ended, if not by a signal */
    sd_event *event;
    Readiness readiness;
    Runtime runtime;
    ServerProcess server;
    Jobs jobs;
    Follow follow;
} Daemon;

static bool has_broken_config(const Daemon *daemon)
{
    return daemon->config_error.text[0];
}

static void tell_config_error(const Daemon *daemon)
{
    AUTO_FREE char *line = text_printable(daemon->config_error.text);

    log_line(LOG_ERR, "%s", daemon->config_error.text);
    log_line(LOG_ERR, "THE CONFIG IS BROKEN: going on with the last good one; mend it and reload");
    sd_notifyf(0, "STATUS=" BROKEN_CONFIG "%s", line);
}

static int load_first_config(Daemon *daemon, Error *error)
{
    if (config_load(daemon->options->config_file, &daemon->config, &daemon->config_error) == 0) {
        daemon->config_error.text[0] = '\0';
        return 0;
    }
    config_free(&daemon->config);
    if (last_good_load(&daemon->options->places, &daemon->config) < 0)
        return error_set(error, -EINVAL, "%s", daemon->config_error.text);
    tell_config_error(daemon);
    return 0;
}

static int reload_config(Daemon *daemon)
{
    Config config;

    int r = config_load(daemon->options->config_file, &config, &daemon->config_error);
    if (r < 0) {
        config_free(&config);
        tell_config_error(daemon);
        return r;
    }
    config_free(&daemon->config);
    daemon->config = config;
    daemon->config_error.text[0] = '\0';
    follow_end_backoff(&daemon->follow);
    return 0;
}

static void on_call(void *context, const Packet *packet, Caller caller)
{
    Daemon *daemon = context;
    bool is_apply = packet->method == METHOD_APPLY;

    if (is_apply && !caller_is_administrator(caller.uid))
        spawn_refuse(&daemon->server, packet->id, -EPERM, "only root may apply");
    else if (is_apply && reload_config(daemon) < 0)
        spawn_refuse(&daemon->server, packet->id, -EINVAL, daemon->config_error.text);
    else if (jobs_add_call(&daemon->jobs, packet, caller) < 0)
        spawn_refuse(&daemon->server, packet->id, -EBUSY, "too many calls are waiting; try again");
}

static void before_job(void *context, const Job *job)
{
    Daemon *daemon = context;

    follow_before_job(&daemon->follow, job);
}

/* In the job's child. */
static int work(void *context, const Job *job, int result_fd)
{
    Daemon *daemon = context;
    int watch_fd = task_is_question(job->first.task) ? -1 : watches_fd(&daemon->follow.watches);
    LocalKeeper keeper = {
        .config = &daemon->config,
        .config_error = has_broken_config(daemon) ? daemon->config_error.text : NULL,
        .config_file = daemon->options->config_file,
        .places = daemon->options->places,
        .account_copy_fd = &daemon->runtime.account_copy_fd,
        .watch_fd = watch_fd >= 0 ? &watch_fd : NULL,
    };

    /* One by one, since the log's descriptors are the libraries' secret, and have to stay. */
    spawn_close_in_child(&daemon->server);
    runtime_close_in_child(&daemon->runtime);
    watches_close_others(&daemon->follow.watches, watch_fd);
    close_descriptor(&daemon->readiness.pipe_fd);
    return work_run(keeper, job, follow_is_backing_off(&daemon->follow), result_fd);
}

static void on_reply(void *context, const uint64_t *ids, size_t id_count, const char *text)
{
    Daemon *daemon = context;

    spawn_reply(&daemon->server, ids, id_count, text);
}

static void after_job(void *context, const Job *job, const JobResult *result)
{
    Daemon *daemon = context;
    bool is_reload = job->first.task == TASK_APPLY && !job->calls.count;

    if (result->summary[0])
        sd_notifyf(0, "STATUS=%s%s", has_broken_config(daemon) ? BROKEN_CONFIG : "", result->summary);
    if (job->first.task == TASK_START || is_reload)
        ready_announce(&daemon->readiness);
    follow_after_job(&daemon->follow, job, result);
}

static void on_follow_due(void *context, Task task)
{
    Daemon *daemon = context;

    jobs_want(&daemon->jobs, task);
}

static void restore_runtime_files(void *context)
{
    Daemon *daemon = context;
    int listen_fd = daemon->runtime.listen_fd;

    /* A job puts the account back, from its copy. */
    if (!runtime_has_account(&daemon->runtime))
        jobs_want(&daemon->jobs, TASK_FOLLOW);
    if (runtime_is_whole(&daemon->runtime))
        return;
    int r = runtime_restore(&daemon->runtime, daemon->failure);
    if (r == 0 && daemon->runtime.listen_fd != listen_fd) {
        spawn_stop(&daemon->server);
        r = spawn_start(&daemon->server, daemon->runtime.listen_fd, daemon->failure);
    }
    if (r < 0) {
        sd_event_exit(daemon->event, r);
        return;
    }
    log_line(LOG_WARNING, "files in %s were deleted; the lock, the pid file and the socket are back",
             daemon->runtime.directory);
}

static void reload(Daemon *daemon)
{
    sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, now_usec());
    restore_runtime_files(daemon);
    if (reload_config(daemon) == 0)
        jobs_want(&daemon->jobs, TASK_APPLY);
    else if (daemon->readiness.is_ready)
        ready_announce(&daemon->readiness);
}

static int on_signal(sd_event_source *source, const struct signalfd_siginfo *signal, void *userdata)
{
    Daemon *daemon = userdata;

    (void)source;
    if (signal->ssi_signo == SIGUSR1) {
        /* From `hugekeep apply`, which has done all but the watches and the allowances itself. */
        reload_config(daemon);
        jobs_want(&daemon->jobs, TASK_FOLLOW);
    } else if (signal->ssi_signo == SIGHUP) {
        reload(daemon);
    } else {
        return sd_event_exit(daemon->event, 0);
    }
    return 0;
}

static int handle_signals(Daemon *daemon)
{
    static const int handled[] = { SIGTERM, SIGINT, SIGHUP, SIGUSR1 };
    sigset_t blocked;
    int r = 0;

    sigemptyset(&blocked);
    sigaddset(&blocked, SIGCHLD);
    FOR_EACH(number, handled, ARRAY_SIZE(handled))
        sigaddset(&blocked, *number);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    signal(SIGPIPE, SIG_IGN);
    FOR_EACH(number, handled, ARRAY_SIZE(handled))
        if (r >= 0)
            r = sd_event_add_signal(daemon->event, NULL, *number, on_signal, daemon);
    return r;
}

static int set_up_loop(Daemon *daemon, Error *error)
{
    const JobHooks job_hooks = { daemon, before_job, work, on_reply, after_job };
    const FollowHooks follow_hooks = { daemon, on_follow_due, restore_runtime_files };

    int r = sd_event_new(&daemon->event);
    if (r >= 0)
        r = handle_signals(daemon);
    if (r >= 0)
        r = sd_event_set_watchdog(daemon->event, true);
    if (r >= 0)
        r = ready_watch_start(&daemon->readiness, daemon->event);
    if (r >= 0)
        r = jobs_init(&daemon->jobs, daemon->event, job_hooks, JOB_LIMITS);
    if (r >= 0)
        r = follow_init(&daemon->follow, daemon->event, follow_hooks);
    if (r < 0)
        return error_set(error, r, "cannot set up the event loop: %s", strerror(-r));

    daemon->server = (ServerProcess){
        .event = daemon->event,
        .runtime_directory = daemon->options->places.runtime_directory,
        .on_call = on_call,
        .context = daemon,
    };
    return 0;
}

static int run_loop(Daemon *daemon, Error *error)
{
    error->text[0] = '\0';
    daemon->failure = error;
    priority_raise();
    jobs_want(&daemon->jobs, TASK_START);

    int r = sd_event_loop(daemon->event);
    priority_drop();
    sd_notify(0, "STOPPING=1");
    if (r < 0 && !error->text[0])
        return error_set(error, r, "the event loop failed: %s", strerror(-r));
    /* Never -EINVAL, which would tell the init that another start is of no use. */
    return r < 0 ? -EIO : 0;
}

/* In this process, since there is no loop left to wait for a job. */
static void withdraw_allowance(Daemon *daemon)
{
    LocalKeeper keeper = { .config = &daemon->config,
                           .config_file = daemon->options->config_file,
                           .places = daemon->options->places,
                           .account_copy_fd = &daemon->runtime.account_copy_fd,
                           .notify = log_notice };
    CLEANUP(report_free) Report report = { 0 };
    Error error;

    if (local_run(&keeper, (Intent){ .occasion = &OCCASION_STOP, .is_daemon = true }, &report, &error) < 0)
        log_line(LOG_ERR, "cannot stop the kernel from making pages on demand: %s", error.text);
}

static int serve(Daemon *daemon, Error *error)
{
    const char *runtime_directory = daemon->options->places.runtime_directory;

    /* The signals come first: whoever finds the lock may send one. */
    int r = set_up_loop(daemon, error);
    if (r < 0)
        return r;
    r = runtime_open(runtime_directory, &daemon->runtime, error);
    if (r == 0)
        r = spawn_start(&daemon->server, daemon->runtime.listen_fd, error);
    bool has_run = r == 0;
    if (has_run)
        r = run_loop(daemon, error);

    jobs_stop(&daemon->jobs, runtime_directory);
    if (has_run)
        withdraw_allowance(daemon);
    runtime_close(&daemon->runtime);
    spawn_stop(&daemon->server);
    if (r == 0)
        log_line(LOG_INFO, "stopped; the pools stay as they are");
    return r;
}

int daemon_run(const DaemonOptions *options, Error *error)
{
    Daemon daemon = { .options = options, .readiness = { .pipe_fd = -1 } };

    log_open(options->daemonize);
    if (kernel_says_off(kernel_real())) {
        log_line(LOG_NOTICE, "hugekeep=off is on the kernel command line; doing nothing");
        sd_notify(0, "READY=1\nSTATUS=Turned off by hugekeep=off on the kernel command line");
        return 0;
    }

    int r = load_first_config(&daemon, error);
    if (r == 0 && options->daemonize)
        r = ready_daemonize(&daemon.readiness, error);
    if (r == 0)
        r = serve(&daemon, error);
    config_free(&daemon.config);
    follow_free(&daemon.follow);
    sd_event_unref(daemon.event);
    return MIN(r, 0);
}
