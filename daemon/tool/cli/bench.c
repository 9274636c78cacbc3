/* hugekeep bench: what huge pages buy on this host. */
#include "tool/bench/bench.h"
#include "tool/cli/cli.h"
#include "tool/cli/fetch.h"

static void warn(const char *text)
{
    warn_user("%s", text);
}

int command_bench(const Options *options)
{
    CLEANUP(config_free) Config config = { 0 };
    CLEANUP(report_free) Report status = { 0 };
    CLEANUP(results_free) Results results = { 0 };
    PageSupply supply = { direct_keeper(options, &config), direct_caller(), &status, warn };
    uint64_t largest_bytes = options->size_bytes ? options->size_bytes : SET_BYTES_MAX;
    Error error;

    if (options->root)
        return fail(EXIT_USAGE, "`bench` measures this machine, so it takes no --root");
    if (largest_bytes < SET_BYTES_MIN || largest_bytes > SET_BYTES_MAX)
        return fail(EXIT_USAGE, "--up-to: the largest working set is from 16kB to 1GB, not %s",
                    SIZE(largest_bytes));
    if (config_load(options->config_file, &config, &error) < 0)
        return fail(EXIT_USAGE, "%s", error.text);

    int r = fetch_status(options, &status, &error);
    if (r == 0)
        r = bench_run(&supply, largest_bytes, &results, &error);
    if (r == -ENOSPC)
        return fail(EXIT_SHORT, "%s", error.text);
    if (r < 0)
        return fail_with(r, &error);

    if (options->format == FORMAT_JSON)
        print_json(bench_to_json(&results));
    else
        bench_print_text(&results, options->verbose);
    return column_is_measured(&results.columns[0]) ? EXIT_DONE : EXIT_FAILED;
}
