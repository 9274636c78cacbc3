/* Time, in microseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MSEC(n) ((uint64_t)(n)*1000)
#define SECONDS(n) ((uint64_t)(n)*1000000)

static inline uint64_t clock_usec(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return SECONDS(now.tv_sec) + (uint64_t)now.tv_nsec / 1000;
}

static inline uint64_t now_usec(void)
{
    return clock_usec(CLOCK_MONOTONIC);
}

typedef struct {
    char text[24];
} TimeText;

/* "2026-01-31T03:00:00Z", of seconds by the wall clock. */
static inline TimeText time_text(uint64_t sec)
{
    TimeText time = { "" };
    struct tm parts;

    if (gmtime_r(&(time_t){ (time_t)sec }, &parts))
        strftime(time.text, sizeof time.text, "%FT%TZ", &parts);
    return time;
}

/* The timeout for poll() that ends at the deadline. */
static inline int msec_until(uint64_t deadline_usec)
{
    uint64_t now = now_usec();
    uint64_t msec = deadline_usec > now ? (deadline_usec - now - 1) / 1000 + 1 : 0;
    return msec > INT32_MAX ? INT32_MAX : (int)msec;
}
