/* How many backends start a minute, from the times at which a watch saw them. */
#include "base/clock.h"
#include "tool/advise/advise.h"

static uint64_t a_minute(uint64_t count, uint64_t span_usec)
{
    return (count * SECONDS(60) + span_usec / 2) / span_usec;
}

static uint64_t pause_before(const Arrivals *arrivals, size_t index)
{
    return arrivals->items[index] - (index ? arrivals->items[index - 1] : 0);
}

/* A plain count is too coarse for bursts. Of bursts that come every 4 s, a watch of 9 s sees two or three,
 * and the count would give 0.9 or 1.3 times the true rate. So where most of the watch was long pauses, this
 * counts only whole cycles: from the start of the first burst to the start of the last. */
uint64_t arrivals_a_minute(const Arrivals *arrivals, uint64_t watched_usec)
{
    uint64_t longest_usec = 0, longest_short_usec = 0, busy_usec = 0;
    size_t first = 0, last = 0;

    if (!arrivals->count)
        return 0;
    for (size_t i = 1; i < arrivals->count; i++)
        longest_usec = MAX(longest_usec, pause_before(arrivals, i));
    for (size_t i = 1; i < arrivals->count; i++) {
        uint64_t pause_usec = pause_before(arrivals, i);
        if (pause_usec < longest_usec / 2) {
            longest_short_usec = MAX(longest_short_usec, pause_usec);
            busy_usec += pause_usec;
            continue;
        }
        first = first ? first : i;
        last = i;
    }
    /* The first arrival starts a burst too, unless the watch began in the middle of one. */
    if (pause_before(arrivals, 0) > longest_short_usec)
        first = 0;

    uint64_t cycles_usec = arrivals->items[last] - arrivals->items[first];
    if (busy_usec > watched_usec / 2 || cycles_usec <= watched_usec / 4)
        return a_minute(arrivals->count, watched_usec);
    return a_minute(last - first, cycles_usec);
}
