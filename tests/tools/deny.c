/* Runs a command that is denied one thing, as a hardened unit or a container may be. */
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/text.h"

static int refuse_protection(scmp_filter_ctx filter, uint32_t action, int call, scmp_datum_t bits)
{
    return seccomp_rule_add(filter, action, call, 1, SCMP_A2(SCMP_CMP_MASKED_EQ, bits, bits));
}

static int deny(const char *what)
{
    if (text_equal(what, "thp"))
        return prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);

    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int r;
    if (text_equal(what, "making-code"))
        r = refuse_protection(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(mprotect), PROT_EXEC);
    else if (text_equal(what, "writable-code"))
        r = refuse_protection(filter, SCMP_ACT_KILL_PROCESS, SCMP_SYS(mprotect), PROT_WRITE | PROT_EXEC) |
            refuse_protection(filter, SCMP_ACT_KILL_PROCESS, SCMP_SYS(mmap), PROT_WRITE | PROT_EXEC);
    else if (text_equal(what, "huge-pages"))
        r = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOMEM), SCMP_SYS(mmap), 1,
                             SCMP_A3(SCMP_CMP_MASKED_EQ, MAP_HUGETLB, MAP_HUGETLB));
    else
        r = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), seccomp_syscall_resolve_name(what), 0);
    return r < 0 ? r : seccomp_load(filter);
}

int main(int argc, char **argv)
{
    if (argc < 3 || deny(argv[1]) < 0) {
        fputs("usage: deny thp|making-code|writable-code|huge-pages|SYSTEM_CALL COMMAND...\n", stderr);
        return 2;
    }
    execvp(argv[2], argv + 2);
    perror(argv[2]);
    return 2;
}
