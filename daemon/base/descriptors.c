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

void close_all_except(int first_fd, int second_fd)
{
    const int kept[] = { MIN(first_fd, second_fd), MAX(first_fd, second_fd) };
    unsigned next = 3;

    FOR_EACH(fd, kept, ARRAY_SIZE(kept)) {
        if (*fd < (int)next)
            continue;
        close_between(next, (unsigned)*fd - 1);
        next = (unsigned)*fd + 1;
    }
    close_between(next, ~0U);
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
