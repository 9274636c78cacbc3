#include "cli/cli.h"
#include "postgres/json.h"

/* A cluster that `plan` was pointed at is its input, so a config that PostgreSQL would refuse is bad usage.
 */
static bool input_is_refused(const Options *options, const json_t *report)
{
    const json_t *cluster = json_array_get(json_object_get(report, "clusters"), 0);
    return focus_is_pointed(&options->focus) &&
           text_equal(json_string_at(cluster, "sizing_problem_id"), "config-error");
}

int command_plan(const Options *options)
{
    CLEANUP(config_free) Config config = { 0 };
    Keeper keeper = keeper_for(options, &config);
    json_auto_t *report = NULL;
    Error error;

    if (config_load(options->config_file, &config, &error) < 0)
        return fail(EXIT_USAGE, "%s", error.text);
    if (options->focus.binary && !options->root && access(options->focus.binary, X_OK) < 0)
        return fail(EXIT_USAGE, "--postgres %s: %s", options->focus.binary, strerror(errno));
    int r = keeper_plan(&keeper, &options->focus, &report, &error);
    if (r < 0)
        return fail_with(r, &error);

    int exit_code = report_print(options, report, false);
    return input_is_refused(options, report) ? EXIT_USAGE : exit_code;
}
