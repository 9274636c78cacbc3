#include "tool/cli/fetch.h"

#include "base/clock.h"
#include "init/init.h"
#include "keeper/keeper.h"
#include "kernel/kernel.h"
#include "postgres/find/find.h"
#include "service/service.h"
#include "tool/check/check.h"
#include "tool/holders/holders.h"

void direct_log_write(const Notice *notice)
{
    if (notice->kind == NOTICE_WRITE || notice->kind == NOTICE_EVENT || notice->kind == NOTICE_FELL_BACK)
        log_to_system(notice);
}

LocalKeeper direct_keeper(const Options *options, const Config *config)
{
    return (LocalKeeper){ .config = config,
                          .config_file = options->config_file,
                          .places = options->places,
                          .notify = direct_log_write };
}

Caller direct_caller(void)
{
    return (Caller){ geteuid(), getegid(), getpid() };
}

void direct_config_or_last_good(const Options *options, Config *ret, Error *ret_problem)
{
    if (config_load(options->config_file, ret, ret_problem) == 0) {
        ret_problem->text[0] = '\0';
        return;
    }
    config_free(ret);
    if (last_good_load(&options->places, ret) == 0)
        return;
    config_free(ret);
    config_init(ret);
}

#define DAEMON_PATIENCE_USEC SECONDS(5)

static int look_here(const Options *options, Report *ret, Error *error)
{
    CLEANUP(config_free) Config config = { 0 };
    LocalKeeper keeper = direct_keeper(options, &config);
    Error problem;

    direct_config_or_last_good(options, &config, &problem);
    if (problem.text[0])
        keeper.config_error = problem.text;
    return local_run(&keeper, (Intent){ .occasion = &OCCASION_LOOK, .caller = direct_caller() }, ret, error);
}

static void check_config_file(const Options *options, Report *report)
{
    CLEANUP(config_free) Config config = { 0 };
    Error error;

    /* The daemon reads its config only when told to, so it may not know yet that the file is broken. But a
     * file that is closed to a monitoring user is not broken. */
    int r = config_load(options->config_file, &config, &error);
    if (r < 0 && r != -EACCES)
        SET(report->config_error, error.text);
}

int fetch_status(const Options *options, Report *ret, Error *error)
{
    Error silence;

    int asked =
        client_status(options->places.runtime_directory, now_usec() + DAEMON_PATIENCE_USEC, ret, &silence);
    if (asked == 0 && !ret->config_error[0])
        check_config_file(options, ret);
    if (asked == 0)
        return 0;

    int r = look_here(options, ret, error);
    if (r == 0 && asked != -ECONNREFUSED) {
        words_add(&ret->warnings, silence.text);
        SET(ret->daemon_error, silence.text);
    }
    return r;
}

/* Anyone's server can take any name, so of several, the one that hugekeep serves. */
const ClusterReport *find_by_any_name(const Report *report, const char *name)
{
    Path spelt = name[0] == '/' ? tree_canonical(name) : layout_name_of_instance(name);
    const ClusterReport *found = NULL;

    FOR_EACH_IN(unit, report->units)
        if (text_equal(unit->name, name))
            return report_find_cluster(report, unit->cluster);
    FOR_EACH_IN(cluster, report->clusters) {
        bool is_called = text_equal(cluster->name, name) || text_equal(cluster->name, spelt.text) ||
                         text_equal(cluster->data_directory, spelt.text);
        if (is_called && (!found || cluster->managed > found->managed))
            found = cluster;
    }
    return found;
}

/* The cluster of --cluster, or NULL without that flag. */
static int find_named(const Options *options, const Report *report, const ClusterReport **ret, Error *error)
{
    const char *name = options->cluster;

    *ret = name ? find_by_any_name(report, name) : NULL;
    if (name && !*ret)
        return error_set(error, -ESRCH, "there is no cluster \"%s\"; `hugekeep status` lists them", name);
    return 0;
}

/* The pools stay, with their holders, since the cluster shares them. */
static void keep_only(Report *report, const ClusterReport *cluster)
{
    size_t units = 0;

    FOR_EACH_IN(unit, report->units)
        if (text_equal(unit->cluster, cluster->name))
            report->units.items[units++] = *unit;
    report->units.count = units;
    memmove(report->clusters.items, cluster, sizeof *cluster);
    report->clusters.count = 1;
}

int keep_named_cluster(const Options *options, Report *report, Error *error)
{
    const ClusterReport *only = NULL;

    int r = find_named(options, report, &only, error);
    if (only)
        keep_only(report, only);
    return r;
}

static bool any_lacks_for_a_holder(const Report *report)
{
    FOR_EACH_IN(cluster, report->clusters)
        if (holders_are_to_blame(report, cluster))
            return true;
    return false;
}

static bool any_matches(const char *pattern)
{
    CLEANUP(words_free) Words paths = { 0 };

    tree_glob(&paths, pattern);
    return paths.count;
}

/* NULL unless the service is enabled. Another tree need not be running, and a daemon with a runtime directory
 * of its own is not the service's. */
static const char *find_start_command(const Options *options)
{
    if (*tree_root() || !text_equal(tree_canonical(options->places.runtime_directory).text,
                                    tree_canonical(RUNTIME_DIRECTORY).text))
        return NULL;
    if (systemd_is_running())
        return unit_path_is_enabled("hugekeep.service") ? "systemctl start hugekeep" : NULL;
    if (any_matches("/etc/runlevels/*/hugekeep") || any_matches("/etc/rc[2-5].d/S??hugekeep"))
        return "/etc/init.d/hugekeep start";
    return NULL;
}

/* For remedies. --config may name what cannot be edited, such as /dev/null or a pipe. */
static Message config_file_to_edit(const Options *options)
{
    static const char standard[] = "/etc/hugekeep/hugekeep.conf";
    const char *given = options->config_file;
    struct stat status;

    if (given && stat(given, &status) == 0 && !S_ISREG(status.st_mode))
        return message_format("%s (which is read once you stop passing --config %s)", standard, given);
    return message_format("%s", given ? given : standard);
}

int fetch_findings(const Options *options, Report *ret, Findings *ret_findings, Error *error)
{
    const ClusterReport *only = NULL;

    int r = fetch_status(options, ret, error);
    if (r == 0)
        r = find_named(options, ret, &only, error);
    if (r < 0)
        return r;
    if (any_lacks_for_a_holder(ret))
        holders_add(ret);

    Message config_file = config_file_to_edit(options);
    CheckContext context = {
        .config_file = config_file.text,
        .only = only,
        .switched_off = kernel_says_off(kernel_real()),
        .start_command = ret->daemon ? NULL : find_start_command(options),
        .is_root = geteuid() == 0,
    };
    presets_find(&context.presets);
    *ret_findings = check_report(ret, &context);
    presets_free(&context.presets);
    if (!only)
        return 0;
    keep_only(ret, only);
    FOR_EACH_IN(finding, *ret_findings)
        if (finding->cluster)
            finding->cluster = ret->clusters.items;
    return 0;
}
