/* hugekeep release: gives back the unused pages that hugekeep added, all of them or one cluster's. */
#include "tool/cli/cli.h"
#include "tool/cli/fetch.h"
#include "tool/cli/print.h"

int command_release(const Options *options)
{
    CLEANUP(config_free) Config config = { 0 };
    CLEANUP(report_free) Report report = { 0 };
    LocalKeeper keeper = direct_keeper(options, &config);
    Request request = { .caller = direct_caller() };
    Intent intent = { .occasion = &OCCASION_RELEASE, .caller = request.caller };
    Error error;

    /* `release` holds the daemon's lock while it runs. An `apply` at that moment takes it for the daemon, and
     * sends it the SIGUSR1 that asks for a reload. */
    signal(SIGUSR1, SIG_IGN);
    direct_config_or_last_good(options, &config, &error);
    if (error.text[0])
        warn_user("warning: %s", error.text);
    if (options->cluster) {
        SET(request.cluster, options->cluster);
        intent.occasion = &OCCASION_RELEASE_ONE;
        intent.requests = &request;
        intent.request_count = 1;
    }

    int r = local_run(&keeper, intent, &report, &error);
    if (r < 0)
        return fail_with(r, &error);
    FOR_EACH_IN(answer, report.answers)
        if (answer->code < 0)
            return fail_with(answer->code, &answer->error);
    return plan_print(options->format, &report, true);
}
