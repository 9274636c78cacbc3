/* Stands in for a postmaster, under the name postgres. Its child tells how many page faults its first 480kB
 * of heap take, loads the libraries that are named, and exits with 7 and its output unflushed. */
#include <dlfcn.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/size.h"

static long faults(void)
{
    struct rusage usage;

    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

static void say_handler(void)
{
    puts("handler");
}

static int live(char **libraries)
{
    long before = faults();

    for (int i = 0; i < 4; i++)
        explicit_bzero(must(malloc(KiB(120))), KiB(120));
    printf("%ld faults\n", faults() - before);
    for (; *libraries; libraries++)
        if (!dlopen(*libraries, RTLD_NOW))
            return 2;
    return 7;
}

int main(int argc, char **argv)
{
    int status;

    if (argc < 1 || atexit(say_handler) != 0)
        return 2;
    pid_t child = fork();
    if (child == 0)
        return live(argv + 1);
    if (waitpid(child, &status, 0) < 0)
        return 2;
    printf("status %d\n", WEXITSTATUS(status));
    return 0;
}
