/* The rate of new backends that `advise` works out from the times at which it saw them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "tool/advise/advise.h"

#define WATCH_USEC SECONDS(9)

/* `size` backends start `step_usec` apart, and again in each period. The watch begins `phase_usec` into one.
 */
static void assert_within_a_quarter(uint64_t period_usec, uint64_t size, uint64_t step_usec,
                                    uint64_t phase_usec)
{
    Arrivals arrivals = { 0 };
    uint64_t truth = size * SECONDS(60) / period_usec;

    for (uint64_t start = 0; start < phase_usec + WATCH_USEC; start += period_usec)
        for (uint64_t i = 0, time = start; i < size; i++, time += step_usec)
            if (time >= phase_usec && time < phase_usec + WATCH_USEC)
                *ADD_TO(arrivals) = time - phase_usec;

    uint64_t rate = arrivals_a_minute(&arrivals, WATCH_USEC);
    free(arrivals.items);
    if (4 * rate < 3 * truth || 4 * rate > 5 * truth)
        fail_msg("%" PRIu64 " for %" PRIu64 ": %" PRIu64 " every %" PRIu64 " us, from %" PRIu64 " us on",
                 rate, truth, size, period_usec, phase_usec);
}

static void even_loads_are_within_a_quarter(void **state)
{
    (void)state;
    for (uint64_t a_minute = 30; a_minute < 30000; a_minute += a_minute / 4)
        for (uint64_t tenths = 0; tenths < 10; tenths++)
            assert_within_a_quarter(SECONDS(60) / a_minute, 1, 0, SECONDS(6) / a_minute * tenths);
}

static void bursts_that_repeat_within_the_watch_are_within_a_quarter(void **state)
{
    (void)state;
    for (uint64_t period = MSEC(500); period <= WATCH_USEC / 2; period += MSEC(100))
        for (uint64_t size = 4; size <= 64; size *= 2)
            for (uint64_t phase = 0; phase < period; phase += period / 37) {
                assert_within_a_quarter(period, size, MSEC(2), phase);
                assert_within_a_quarter(period, size, period / 3 / size, phase);
            }
}

static void one_burst_is_spread_over_the_whole_watch(void **state)
{
    uint64_t times[] = { MSEC(4000), MSEC(4010), MSEC(4020), MSEC(4100), MSEC(4110), MSEC(4120) };

    (void)state;
    assert_int_equal(arrivals_a_minute(&(Arrivals){ times, ARRAY_SIZE(times) }, WATCH_USEC), 40);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(even_loads_are_within_a_quarter),
        cmocka_unit_test(bursts_that_repeat_within_the_watch_are_within_a_quarter),
        cmocka_unit_test(one_burst_is_spread_over_the_whole_watch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
