/* hugekeep serve: becomes the daemon. */
#include "service/service.h"
#include "tool/cli/cli.h"

int command_serve(const Options *options)
{
    DaemonOptions daemon = { options->config_file, options->places, options->daemonize };
    Error error = { "" };

    int r = daemon_run(&daemon, &error);
    return r < 0 ? fail_with(r, &error) : EXIT_DONE;
}
