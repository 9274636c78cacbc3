/* The least that an exact size costs: runs a server with shared memory refused, so that it names the size. */
#include <seccomp.h>
#include <sys/mman.h>

#include "base/base.h"

int main(int argc, char **argv)
{
    const scmp_datum_t flags = MAP_SHARED | MAP_ANONYMOUS;
    scmp_filter_ctx filter = must(seccomp_init(SCMP_ACT_ALLOW));

    if (argc < 2) {
        fputs("usage: bare_probe POSTGRES [ARGUMENT...]\n", stderr);
        return 2;
    }
    if (seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOMEM), SCMP_SYS(mmap), 1,
                         SCMP_A3(SCMP_CMP_MASKED_EQ, flags, flags)) == 0 &&
        seccomp_load(filter) == 0)
        execv(argv[1], argv + 1);
    perror(argv[1]);
    return 3;
}
