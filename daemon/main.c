#include <fcntl.h>
#include <signal.h>

#include "cli/cli.h"

int main(int argc, char **argv)
{
    CLEANUP(options_free) Options options = { 0 };

    /* A closed standard descriptor would be taken by the next file or pipe, and then written to. */
    for (int fd = 0; fd < 3; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return EXIT_FAILED;
    /* An ignored SIGCHLD survives exec, and would hide our children's exits. */
    signal(SIGCHLD, SIG_DFL);
    int exit_code = options_parse(argc, argv, &options);
    if (exit_code == EXIT_UNDECIDED)
        exit_code = options.command->run(&options);
    if (fflush(stdout) != 0)
        return fail(EXIT_FAILED, "cannot write the output: %s", strerror(errno));
    return exit_code;
}
