#include "cli/cli.h"

int command_release(const Options *options)
{
    CLEANUP(config_free) Config config = { 0 };
    Keeper keeper = keeper_for(options, &config);
    json_auto_t *report = NULL;
    Error error;

    /* It holds the daemon's lock, so `apply` takes it for the daemon. */
    signal(SIGUSR1, SIG_IGN);
    config_load_leniently(options, &config, &error);
    if (error.text[0])
        warn_user("warning: %s", error.text);
    int r = keeper_release(&keeper, options->cluster, &report, &error);
    return r < 0 ? fail_with(r, &error) : report_print(options, report, true);
}
