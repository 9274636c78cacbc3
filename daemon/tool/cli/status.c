/* hugekeep status: the pools and the clusters as they are now. */
#include "report/fields.h"
#include "tool/cli/cli.h"
#include "tool/cli/fetch.h"
#include "tool/cli/status_prometheus.h"
#include "tool/cli/status_text.h"
#include "tool/holders/holders.h"

/* What is wrong is in the metrics, so the exit code tells only whether there are any. */
static int print_metrics(const Options *options)
{
    CLEANUP(report_free) Report report = { 0 };
    CLEANUP(findings_free) Findings findings = { 0 };
    Error error;

    int r = fetch_findings(options, &report, &findings, &error);
    if (r < 0)
        return fail_with(r, &error);
    status_print_prometheus(&report, &findings);
    return EXIT_DONE;
}

int command_status(const Options *options)
{
    CLEANUP(report_free) Report report = { 0 };
    Error error;

    if (options->format == FORMAT_PROMETHEUS)
        return print_metrics(options);
    int r = fetch_status(options, &report, &error);
    if (r < 0)
        return fail_with(r, &error);
    holders_add(&report);
    if (options->format == FORMAT_JSON)
        print_json(report_to_json(&report, VIEW_STATUS | VIEW_HOLDERS));
    else
        status_print_text(&report);

    /* A daemon's config is its own affair; this process's is the command's input. */
    if (!report.daemon && report.config_error[0])
        return fail(EXIT_USAGE, "%s", report.config_error);
    return EXIT_DONE;
}
