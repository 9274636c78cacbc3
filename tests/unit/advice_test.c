/* The verdicts of `advise`, for the loads that docs/performance.md has measured behind a pooler. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tool/advise/advise.h"

/* Its connections are too few for page tables to decide. */
static Worth worth_of(uint64_t buffers_mb, uint64_t backends_a_minute)
{
    static PoolReport pool = { .page_bytes = MiB(2) };
    static ClusterReport cluster;
    Report report = { .pools = { .items = &pool, .count = 1 }, .memory.total_bytes = GiB(24) };
    Activity activity = { .new_backends_a_minute = count_if(true, backends_a_minute) };

    cluster.page_bytes = count_if(true, MiB(2));
    cluster.shared_buffers_bytes = cluster.segment_bytes = count_if(true, MiB(buffers_mb));
    cluster.max_connections = count_if(true, 8);
    return advice_for(&report, &cluster, &activity).worth;
}

static void loads_that_gained_are_worth_it(void **state)
{
    (void)state;
    assert_int_equal(worth_of(255, 600), WORTH_IT);
    assert_int_equal(worth_of(1700, 60), WORTH_IT);
    assert_int_equal(worth_of(6120, 60), WORTH_IT);
}

static void small_buffers_or_rare_backends_are_not(void **state)
{
    (void)state;
    assert_int_equal(worth_of(255, 60), MARGINAL);
    assert_int_equal(worth_of(128, 6000), MARGINAL);
    assert_int_equal(worth_of(255, 10), NOT_WORTH_IT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(loads_that_gained_are_worth_it),
        cmocka_unit_test(small_buffers_or_rare_backends_are_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
