#include "tool/convert/pace.h"

#include <sched.h>
#include <signal.h>
#include <sys/resource.h>

#include "base/base.h"
#include "base/clock.h"

#define REST_FACTOR 2
#define REST_USEC_MAX MSEC(500)

static sigset_t stop_signals;
static int own_nice;
static uint64_t hurried_at_usec;

void pace_begin(void)
{
    own_nice = getpriority(PRIO_PROCESS, 0);
    sigemptyset(&stop_signals);
    sigaddset(&stop_signals, SIGINT);
    sigaddset(&stop_signals, SIGTERM);
    /* A blocked signal is kept even where it is ignored, which would defeat nohup. */
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN)
        sigaddset(&stop_signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &stop_signals, NULL);
}

void pace_hurry(void)
{
    /* A nice value counts only within our cgroup, but some cgroups are allowed no real time. */
    if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = 1 }) < 0)
        setpriority(PRIO_PROCESS, 0, PRIO_MIN);
    hurried_at_usec = now_usec();
}

bool pace_rest(uint64_t extra_usec)
{
    uint64_t rest_usec = (now_usec() - hurried_at_usec) * REST_FACTOR + extra_usec;
    struct timespec rest = { .tv_nsec = (long)MIN(rest_usec, REST_USEC_MAX) * 1000 };

    sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 0 });
    setpriority(PRIO_PROCESS, 0, own_nice);
    return sigtimedwait(&stop_signals, NULL, &rest) < 0;
}
