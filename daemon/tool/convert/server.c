#include "tool/convert/server.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/file.h"
#include "base/mman.h"
#include "kernel/proc.h"
#include "postgres/find/process.h"

#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_process_madvise
#define SYS_process_madvise 440
#endif

static int collapse(const Server *server, const struct iovec *ranges, size_t count)
{
    return syscall(SYS_process_madvise, server->pidfd, ranges, count, MADV_COLLAPSE, 0) < 0 ? -errno : 0;
}

int server_collapse(const Server *server, uint64_t address, uint64_t bytes)
{
    return collapse(server, &(struct iovec){ (void *)(uintptr_t)address, bytes }, 1);
}

static bool runs_in(pid_t pid, const char *data_directory)
{
    char directory[PATH_BYTES] = "";

    return process_is_postgres(pid) &&
           readlink(PATH("/proc/%d/cwd", pid), directory, sizeof directory - 1) > 0 &&
           text_equal(directory, data_directory);
}

static int explain(int r, const char *call, pid_t pid, Error *error)
{
    switch (r) {
    case -ENOSYS:
    case -EINVAL:
        return error_set(
            error, -ENOTSUP,
            "this kernel cannot move a running process's memory; that needs Linux 6.1. " POOL_REMEDY);
    case -EPERM:
    case -EACCES:
        return error_set(error, -EPERM,
                         "%s: %s. Run this as root on the host itself, outside any container or restricted "
                         "unit: it needs CAP_SYS_NICE and CAP_SYS_PTRACE",
                         call, strerror(-r));
    case -ESRCH:
        return error_set(error, -ESTALE, "process %d is no longer its server; run this again", pid);
    default:
        return error_set(error, r, "%s: %s", call, strerror(-r));
    }
}

int server_open(const ClusterReport *cluster, Server *ret, Error *error)
{
    pid_t pid = (pid_t)cluster->pid.value;

    *ret = SERVER_NONE;
    ret->pid = pid;
    ret->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (ret->pidfd < 0)
        return explain(-errno, "pidfd_open", pid, error);

    /* With no ranges, the kernel checks the advice and our rights, and does nothing. */
    int r = collapse(ret, NULL, 0);
    if (r < 0)
        return explain(r, "process_madvise", pid, error);

    /* The status is a moment old. What /proc says of the pid holds for the pidfd, if that outlives it. */
    ret->memory_fd = open(PATH("/proc/%d/mem", pid), O_RDONLY | O_CLOEXEC);
    if (!runs_in(pid, cluster->data_directory) || !server_is_alive(ret))
        return explain(-ESRCH, NULL, pid, error);
    return 0;
}

void server_close(Server *server)
{
    close_descriptor(&server->pidfd);
    close_descriptor(&server->memory_fd);
}

bool server_is_alive(const Server *server)
{
    return poll(&(struct pollfd){ .fd = server->pidfd, .events = POLLIN }, 1, 0) == 0;
}

void server_map_page(const Server *server, uint64_t address)
{
    char byte;

    (void)!pread(server->memory_fd, &byte, 1, (off_t)address);
}

static Path file_of(const Segment *segment)
{
    return path_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, segment->pid, segment->start,
                       segment->start + segment->bytes);
}

int segment_find(pid_t pid, Segment *ret)
{
    Usage usage = usage_of_process(pid);
    struct stat file;

    *ret = (Segment){ pid, usage.ordinary_address, usage.ordinary_bytes, .pool_bytes = usage.huge_bytes };
    /* Where this fails, so does the first segment_read_range(). */
    if (stat(file_of(ret).text, &file) == 0)
        ret->inode = file.st_ino;
    return usage.visible ? 0 : -EACCES;
}

/* The postmaster's page tables show only what it has touched itself, so this asks the file behind them. It
 * is opened each time, as a descriptor would keep the memory of a server that has crashed. */
int segment_read_range(const Segment *segment, uint64_t offset, uint64_t bytes, Range *ret)
{
    uint64_t page_bytes = (uint64_t)getpagesize(), pages = bytes / page_bytes;
    AUTO_FREE unsigned char *is_resident = must(calloc(pages, 1));
    AUTO_CLOSE int fd = open(file_of(segment).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat file;

    if (fd < 0 || fstat(fd, &file) < 0)
        return errno == ENOENT || errno == ESRCH ? -ESTALE : -errno;
    if (file.st_ino != segment->inode)
        return -ESTALE;

    void *view = mmap(NULL, bytes, PROT_NONE, MAP_SHARED, fd, (off_t)offset);
    if (view == MAP_FAILED)
        return -errno;
    int r = mincore(view, bytes, is_resident) < 0 ? -errno : 0;
    munmap(view, bytes);

    *ret = (Range){ 0 };
    for (uint64_t page = 0; page < pages; page++)
        if (is_resident[page] & 1) {
            ret->resident_bytes += page_bytes;
            ret->resident_address = segment->start + offset + page * page_bytes;
        }
    return r;
}
