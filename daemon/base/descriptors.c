#include "base/descriptors.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include "base/base.h"

static void close_between(unsigned first, unsigned last)
{
#ifdef SYS_close_range
    if (first > last || syscall(SYS_close_range, first, last, 0) == 0)
        return;
#endif
    for (unsigned fd = first, end = (unsigned)getdtablesize(); fd <= last && fd < end; fd++)
        close((int)fd);
}

/* The lowest of the descriptors from `first` up, or -1. */
static int lowest_from(int first, const int *fds, size_t count)
{
    int lowest = -1;

    FOR_EACH(fd, fds, count)
        if (*fd >= first && (lowest < 0 || *fd < lowest))
            lowest = *fd;
    return lowest;
}

void close_all_but(const int *kept_fds, size_t count)
{
    int next = 3;

    for (int kept; (kept = lowest_from(next, kept_fds, count)) >= 0; next = kept + 1)
        close_between((unsigned)next, (unsigned)kept - 1);
    close_between((unsigned)next, ~0U);
}

void silence_standard_streams(void)
{
    int null_fd = open("/dev/null", O_RDWR);

    for (int fd = 0; fd < 3; fd++)
        if (dup2(null_fd, fd) < 0)
            close(fd);
    if (null_fd > 2)
        close(null_fd);
}
