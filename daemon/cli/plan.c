/* hugekeep plan: what `apply` would do, here or on a host that the flags describe. */
#include "cli/cli.h"
#include "cli/direct.h"
#include "cli/plan_output.h"
#include "report/table.h"

/* A cluster that the flags name is the input, so a config that PostgreSQL would refuse is bad usage. */
static bool input_is_refused(const Report *report)
{
    return report->alone && report->clusters.count &&
           report->clusters.items[0].sizing_problem.id == REASON_CONFIG_ERROR;
}

/* A real cluster may have neighbours, and then this is not the answer that its restart gets. */
static void tell_of_neighbours(const Options *options, const Report *report)
{
    static const char note[] = "This looks at one cluster alone, as if the host had no other; plain "
                               "`hugekeep plan` has the plan for the whole host.";

    if (!report->alone || !(options->what_if.data_directory || options->what_if.conf))
        return;
    if (options->format == FORMAT_TEXT)
        print_line(NULL, note);
    else if (options->format == FORMAT_SYSCTL || options->format == FORMAT_CMDLINE)
        warn_user("%s", note);
}

int command_plan(const Options *options)
{
    CLEANUP(config_free) Config config = { 0 };
    CLEANUP(report_free) Report report = { 0 };
    LocalKeeper keeper = direct_keeper(options, &config);
    const char *binary = options->what_if.binary;
    Intent intent = {
        .occasion = OCCASION_PLAN,
        .caller = direct_caller(),
        .alone = what_if_names_cluster(&options->what_if),
        .memory_bytes = options->memory_bytes,
    };
    Error error;

    if (config_load(options->config_file, &config, &error) < 0)
        return fail(EXIT_USAGE, "%s", error.text);
    if (binary && !options->root && access(binary, X_OK) < 0)
        return fail(EXIT_USAGE, "--postgres %s: %s", binary, strerror(errno));

    keeper.what_if = options->what_if;
    int r = local_run(&keeper, intent, &report, &error);
    if (r < 0)
        return fail_with(r, &error);

    int exit_code = plan_print(options->format, &report, false);
    tell_of_neighbours(options, &report);
    return input_is_refused(&report) ? EXIT_USAGE : exit_code;
}
