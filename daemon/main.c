/* The table of commands, and the way to one of them. */
#include <fcntl.h>
#include <signal.h>

#include "service/service.h"
#include "tool/cli/cli.h"

static const Command COMMANDS[] = {
    { "advise", command_advise, "Tell whether huge pages pay for each cluster", "", NULL, EXIT_USAGE },
    { "plan", command_plan, "Print what is needed, why, and what would change", "|cmdline|sysctl|kubernetes",
      NULL, EXIT_USAGE },
    { "apply", command_apply, "Carry the plan out once", "", NULL, EXIT_USAGE },
    { "serve", command_serve, "Apply, report ready, and answer the socket", "", NULL, EXIT_USAGE },
    { "status", command_status, "Show pools and clusters", "|prometheus", NULL, EXIT_USAGE },
    { "check", command_check, "Find what is wrong, with cause and remedy", "", NULL, EXIT_FAILED },
    { "ask", command_ask, "Would this allocation get huge pages now?", "", NULL, EXIT_USAGE },
    { "release", command_release, "Give back the unused pages that hugekeep added", "", NULL, EXIT_USAGE },
    { "exec", command_exec, "Run a server, pg_ctl or initdb with libhugekeep.so", "", " -- COMMAND...",
      EXIT_USAGE },
    { "convert", command_convert, "Move a running server onto transparent huge pages", "", NULL, EXIT_USAGE },
    { "bench", command_bench, "Measure what huge pages buy on this host", "", NULL, EXIT_USAGE },
    { 0 },
};

int main(int argc, char **argv)
{
    CLEANUP(options_free) Options options = { 0 };

    if (argc == 2 + SERVER_ARGUMENT_COUNT && text_equal(argv[1], SERVER_ARGUMENT))
        return spawn_server_main(argv + 2);
    /* A closed standard descriptor would be taken by the next file or pipe, and then written to. */
    for (int fd = 0; fd < 3; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return EXIT_FAILED;
    /* An ignored SIGCHLD survives exec, and would hide our children's exits. */
    signal(SIGCHLD, SIG_DFL);
    int exit_code = options_parse(argc, argv, COMMANDS, &options);
    if (exit_code == EXIT_UNDECIDED)
        exit_code = options.command->run(&options);
    if (fflush(stdout) != 0)
        return fail(EXIT_FAILED, "cannot write the output: %s", strerror(errno));
    return exit_code;
}
