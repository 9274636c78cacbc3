#include "cli/cli.h"
#include "keeper/lock.h"

int command_apply(const Options *options)
{
    CLEANUP(config_free) Config config = { 0 };
    Keeper keeper = keeper_for(options, &config);
    json_auto_t *report = NULL;
    Error error;

    if (kernel_says_off(keeper.kernel)) {
        if (options->format == FORMAT_JSON)
            json_print(report =
                           json_pack("{s[] s[] s[] sb}", "clusters", "pools", "changes", "changed", false));
        return fail(EXIT_DONE, "hugekeep=off is on the kernel command line; doing nothing");
    }
    if (config_load(options->config_file, &config, &error) < 0)
        return fail(EXIT_USAGE, "%s", error.text);

    keeper_attend(&keeper);
    int r = keeper_apply(&keeper, APPLY_ASKED, NULL, &report, &error);
    if (r < 0)
        return fail_with(r, &error);

    /* A daemon that still had the old config would take this for another tool's change, and undo it. */
    pid_t daemon = daemon_pid(options->places.runtime_directory);
    if (daemon)
        kill(daemon, SIGUSR1);
    return report_print(options, report, true);
}
