/* A preloaded library that lets a test move hugekeep's monotonic clock forward, so that it need not sit out
 * a tick or a deadline. The seconds to add are the first byte of the file "<this library>.skipped". */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <systemd/sd-event.h>
#include <time.h>
#include <unistd.h>

static __typeof__(clock_gettime) *real_clock_gettime;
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

/* The daemon sleeps here until the next thing is due, and the kernel counts that sleep in real time. So it is
 * woken every 20 ms to read the clock. */
int sd_event_run(sd_event *event, uint64_t timeout_usec)
{
    __typeof__(sd_event_run) *real_sd_event_run = dlsym(RTLD_NEXT, "sd_event_run");

    return real_sd_event_run(event, timeout_usec < 20000 ? timeout_usec : 20000);
}
