/* A preloaded library that lets a test move hugekeep's monotonic clock forward, so that it need not sit out
 * a tick or a deadline. The seconds to add are the first byte of the file "<this library>.skipped". */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

static __typeof__(clock_gettime) *real_clock_gettime;
static __typeof__(timerfd_settime) *real_timerfd_settime;
static const volatile unsigned char *skipped_seconds;

/* A job that is under way when the clock moves would otherwise give up on its probe. */
static void keep_clock_steady(void)
{
    static unsigned char at_fork;

    at_fork = *skipped_seconds;
    skipped_seconds = &at_fork;
}

__attribute__((constructor)) static void load(void)
{
    char path[PATH_MAX];
    Dl_info self;

    real_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
    real_timerfd_settime = dlsym(RTLD_NEXT, "timerfd_settime");
    if (!dladdr(&real_clock_gettime, &self))
        abort();
    snprintf(path, sizeof path, "%s.skipped", self.dli_fname);

    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        abort();
    skipped_seconds = mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0);
    if (skipped_seconds == MAP_FAILED)
        abort();
    close(fd);
    pthread_atfork(NULL, NULL, keep_clock_steady);
}

int clock_gettime(clockid_t clock, struct timespec *ret)
{
    int r = real_clock_gettime(clock, ret);

    if (r == 0 && clock == CLOCK_MONOTONIC)
        ret->tv_sec += *skipped_seconds;
    return r;
}

/* The kernel's timers keep the real time. So each rings every 20 ms instead, and sd-event then reads the
 * clock to see what is due. */
int timerfd_settime(int fd, int flags, const struct itimerspec *wanted, struct itimerspec *old)
{
    const struct timespec step = { .tv_nsec = 20000000 };

    (void)flags, (void)wanted;
    return real_timerfd_settime(fd, 0, &(struct itimerspec){ step, step }, old);
}
