/* Findings on hugekeep itself: its config, its daemon, and the places that it could not look at. */
#include "tool/check/checks.h"

static void find_switched_off(Findings *findings, const CheckContext *context)
{
    if (context->switched_off)
        findings_add(findings, FINDING_SWITCHED_OFF, SEVERITY_WARNING, NULL,
                     text_copy("hugekeep=off is on the kernel command line, so hugekeep does nothing"),
                     text_copy("Take `hugekeep=` off the kernel command line, and reboot."));
}

static void find_bad_config(Findings *findings, const Report *report)
{
    const char *lead =
        report->daemon ? "the daemon runs on its last good config" : "hugekeep's config is broken";

    if (report->config_error[0])
        findings_add(findings, FINDING_BAD_CONFIG, SEVERITY_WARNING, NULL,
                     text_format("%s: %s", lead, report->config_error),
                     text_copy("Correct that, then run " RUN_APPLY "."));
}

static void find_daemon_silent(Findings *findings, const Report *report)
{
    if (report->daemon_error[0])
        findings_add(findings, FINDING_DAEMON_SILENT, SEVERITY_WARNING, NULL, text_copy(report->daemon_error),
                     text_copy("Read its log, and run `systemctl restart hugekeep`, which leaves the pool "
                               "and the servers alone."));
}

static void find_daemon_stopped(Findings *findings, const Report *report, const CheckContext *context)
{
    if (context->start_command && !report->daemon && !report->daemon_error[0] && !context->switched_off)
        findings_add(findings, FINDING_DAEMON_STOPPED, SEVERITY_WARNING, NULL,
                     text_copy("the hugekeep service is enabled, but its daemon is not running, so the pool "
                               "is not adjusted when a cluster changes"),
                     text_format("Run `%s`.", context->start_command));
}

static void find_backing_off(Findings *findings, const Report *report)
{
    if (report->backing_off)
        findings_add(findings, FINDING_BACKING_OFF, SEVERITY_WARNING, NULL,
                     text_copy("something else keeps changing the pool of huge pages or the kernel's "
                               "settings for them, so the daemon has stopped repairing them"),
                     text_copy("`journalctl -u hugekeep` shows what was repaired, and when. Disable whatever "
                               "writes that: look for nr_hugepages and transparent_hugepage in cron jobs, "
                               "units and configuration management. Then run " RUN_APPLY "."));
}

static void add_problem(Findings *findings, const Reason *problem, bool is_unprivileged)
{
    char *message = text_copy(problem->cause);
    AUTO_FREE char *remedy = remedy_of(problem);

    if (problem->id == REASON_AMBIGUOUS_CONFIG)
        findings_add(findings, FINDING_BAD_CONFIG, SEVERITY_WARNING, NULL, message, text_copy(remedy));
    else if (problem->id == REASON_UNREADABLE && is_unprivileged)
        findings_add(findings, FINDING_UNSEEN, SEVERITY_UNKNOWN, NULL, message,
                     text_format("%s Or start the daemon, which looks on behalf of any user.", remedy));
    else
        findings_add(findings, FINDING_UNSEEN, SEVERITY_WARNING, NULL, message, text_copy(remedy));
}

void check_itself(Findings *findings, const Report *report, const CheckContext *context)
{
    find_switched_off(findings, context);
    FOR_EACH_IN(problem, report->problems)
        add_problem(findings, problem, check_is_unprivileged(report, context));
    find_bad_config(findings, report);
    find_daemon_silent(findings, report);
    find_daemon_stopped(findings, report, context);
    find_backing_off(findings, report);
}
