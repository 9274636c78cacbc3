/* The search of plan --fit, over the estimate's sizes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/file.h"
#include "postgres/size/estimate.h"
#include "tool/cli/plan_fit.h"

/* Each is one plan, and one more may go to finding the cluster. */
#define TRIES_MAX 9

static uint64_t segment_for(uint64_t megabytes, uint64_t connections, unsigned version)
{
    CLEANUP(settings_free) Settings settings = { 0 };
    Estimate estimate;

    settings_add(&settings, "shared_buffers", PATH("%" PRIu64 "MB", megabytes), "");
    settings_add(&settings, "max_connections", PATH("%" PRIu64, connections), "");
    assert_int_equal(estimate_segment(&settings, version, 0, &estimate, NULL), 0);
    return estimate.segment_bytes;
}

static void search(uint64_t room_bytes, uint64_t connections, unsigned version)
{
    FitSearch found = { 0 };

    for (uint64_t tried = fit_first(room_bytes); tried;)
        tried = fit_next(&found, tried, segment_for(tried, connections, version), room_bytes);
    if (found.tries > TRIES_MAX)
        fail_msg("%u tries for %" PRIu64 " bytes, %" PRIu64 " connections and version %u", found.tries,
                 room_bytes, connections, version);
    if (found.fits)
        assert_true(segment_for(found.fits, connections, version) <= room_bytes);
    if (found.fits < FIT_MEGABYTES_MAX)
        assert_true(segment_for(found.fits + 1, connections, version) > room_bytes);
}

static void finds_the_most_in_few_tries(void **state)
{
    uint64_t random = HASH_START;

    (void)state;
    for (unsigned round = 0; round < 5000; round++) {
        random = hash_bytes(random, &round, sizeof round);
        search(MiB(1 + (random >> 8) % (UINT64_C(4) << round % 23)), 1 + (random >> 40) % 5000,
               10 + round % 9);
    }
}

static void finds_it_at_each_step_of_the_lookup_table(void **state)
{
    (void)state;
    for (uint64_t megabytes = 64; megabytes < FIT_MEGABYTES_MAX; megabytes *= 2) {
        uint64_t below = segment_for(megabytes - 1, 100, 15), above = segment_for(megabytes, 100, 15);
        for (int64_t tenths = -5; tenths <= 15; tenths++)
            search(below + (uint64_t)((int64_t)(above - below) / 10 * tenths), 100, 15);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_the_most_in_few_tries),
        cmocka_unit_test(finds_it_at_each_step_of_the_lookup_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
