#include "service/server/parts.h"

#include <fcntl.h>
#include <linux/net.h>
#include <seccomp.h>
#include <sys/mman.h>

#include "base/base.h"

/* A refused system call fails, and does not kill the server. A later libc may try a newer call first, and
 * falls back to an older one on this error. */
#define REFUSAL SCMP_ACT_ERRNO(ENOSYS)

#define WRITING_FLAGS (O_ACCMODE | O_CREAT | O_TRUNC | (O_TMPFILE & ~O_DIRECTORY))

/* The system calls that are allowed with any arguments, each under all the names that it has on some
 * architecture. */
/* clang-format off */
static const char *const ALLOWED[] = {
    /* Reading /proc, /sys and the account. */
    "read", "pread64", "lseek", "_llseek", "getdents64", "close", "access", "faccessat", "faccessat2",
    "stat", "stat64", "fstat", "fstat64", "newfstatat", "fstatat64", "statx",
    /* Talking to clients. Unlike sendmsg() and recvmsg(), these cannot carry descriptors. */
    "recv", "recvfrom", "send", "sendto", "getsockopt",
    /* Waiting for clients, and their deadlines. */
    "poll", "ppoll", "ppoll_time64", "clock_gettime", "clock_gettime64", "gettimeofday",
    /* What libc and jansson need for memory, locks, signals and exiting. */
    "brk", "munmap", "mremap", "madvise", "futex", "futex_time64", "getrandom", "getpid", "gettid", "geteuid",
    "geteuid32", "rt_sigprocmask", "rt_sigreturn", "restart_syscall", "exit", "exit_group",
};
/* clang-format on */

/* A system call that is allowed only if its argument with that number, masked with `mask`, equals `value`. */
typedef struct {
    const char *name;
    unsigned argument;
    uint32_t mask, value;
} Condition;

static int allow(scmp_filter_ctx filter, const char *name, const struct scmp_arg_cmp *comparison)
{
    int number = seccomp_syscall_resolve_name(name);
    if (number == __NR_SCMP_ERROR)
        return 0; /* this libseccomp does not know the call yet */

    int r = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, number, comparison ? 1 : 0, comparison);
    return r == -EDOM ? 0 : r; /* this architecture lacks the call */
}

/* On i386, ppc64le and s390x each socket call can also be made through socketcall(), whose arguments a filter
 * cannot see. When libseccomp allows a socket call for one descriptor, it also allows it through socketcall()
 * for any descriptor. So this second filter refuses accept4, sendmsg and recvmsg through socketcall(). The
 * server makes those three with syscall(), since libc may use socketcall() for them. */
static int refuse_socketcall(void)
{
    static const int calls[] = { SYS_ACCEPT4, SYS_SENDMSG, SYS_RECVMSG };
    scmp_filter_ctx filter = must(seccomp_init(SCMP_ACT_ALLOW));
    int r = 0;

    FOR_EACH(call, calls, ARRAY_SIZE(calls))
        if (r == 0)
            r = seccomp_rule_add(filter, REFUSAL, SCMP_SYS(socketcall), 1,
                                 SCMP_A0(SCMP_CMP_MASKED_EQ, UINT32_MAX, (scmp_datum_t)*call));
    if (r == 0)
        r = seccomp_load(filter);
    seccomp_release(filter);
    return r;
}

int confine_server(int listen_fd, int channel_fd)
{
    const Condition conditions[] = {
        { "open", 1, WRITING_FLAGS, 0 },
        { "openat", 2, WRITING_FLAGS, 0 },
        { "mmap", 2, PROT_EXEC, 0 },
        { "mmap2", 2, PROT_EXEC, 0 },
        /* This process can get sockets only from the daemon's listener. With each call it passes the client's
         * socket to the root process, which asks the kernel who is at the other end. So every such socket
         * must be one that a client connected to the daemon. */
        { "accept4", 0, UINT32_MAX, (uint32_t)listen_fd },
        { "sendmsg", 0, UINT32_MAX, (uint32_t)channel_fd },
        { "recvmsg", 0, UINT32_MAX, (uint32_t)channel_fd },
    };
    scmp_filter_ctx filter = seccomp_init(REFUSAL);
    if (!filter)
        return -ENOSYS;

    int r = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, REFUSAL);
    FOR_EACH(name, ALLOWED, ARRAY_SIZE(ALLOWED))
        if (r == 0)
            r = allow(filter, *name, NULL);
    FOR_EACH(row, conditions, ARRAY_SIZE(conditions))
        if (r == 0)
            r = allow(filter, row->name, &SCMP_CMP(row->argument, SCMP_CMP_MASKED_EQ, row->mask, row->value));
    /* Only some architectures have socketcall(). On the others, libseccomp gives it a negative number. */
    if (r == 0 && SCMP_SYS(socketcall) >= 0)
        r = refuse_socketcall();
    if (r == 0)
        r = seccomp_load(filter);
    seccomp_release(filter);
    return r;
}
