/* The arithmetic of the pool, one case for each rule. The histories have what needs a past. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "plan/admit.h"
#include "plan/settle.h"

#include <cmocka.h>

enum {
    SMALL,
    LARGE
};

static const Mandate WHOLE = { GROW_FREELY, .serves_needs = true, .reviews_all = true };
static const Mandate ASKED = { GROW_FREELY, .serves_needs = true };
static const Mandate GENTLE = { GROW_GENTLY, .serves_needs = true };
static const Mandate BACKING_OFF = { GROW_SURPLUS, .serves_needs = true };
static const Mandate NOT_FOLLOWING = { GROW_NEVER, .serves_needs = true };

static Host host;
static Intent intent;
static Ledger ledgers[POOLS_MAX];
static Demand demands[8];
static Verdict verdicts[ARRAY_SIZE(demands)];
static size_t count;

/* 8GB, all of it available, with empty pools of 2MB and 1GB pages. */
static int fresh_host(void **state)
{
    (void)state;
    host = (Host){ .memory_bytes = GiB(8), .available_bytes = GiB(8), .pool_count = 2 };
    host.pools[SMALL] = (Pool){ .page_bytes = MiB(2), .is_default = true };
    host.pools[LARGE] = (Pool){ .page_bytes = GiB(1) };
    intent = (Intent){ .occasion = OCCASION_APPLY };
    intent.policy =
        (Policy){ .max_memory.permyriad = 7500, .keep_available.permyriad = 500, .nodes = NODES_ALL };
    memset(ledgers, 0, sizeof ledgers);
    count = 0;
    return 0;
}

/* Pages that hugekeep did not add. */
static void pool_has(size_t p, uint64_t pages, uint64_t in_use)
{
    Pool *pool = &host.pools[p];

    pool->total = MAX(pages, in_use);
    pool->free = pool->total - in_use;
    pool->surplus = pool->total - pages;
    host.available_bytes -= pool->total * pool->page_bytes;
}

static void we_added(size_t p, uint64_t pages, uint64_t in_use)
{
    pool_has(p, pages, in_use);
    ledgers[p] = (Ledger){ .known = true, .ceiling = pages };
}

static Demand *add(Demand demand)
{
    demands[count] = demand;
    return &demands[count++];
}

#define CLUSTER(called, need, ...) add((Demand){ .name = (called), .pages = (need), __VA_ARGS__ })
#define RESERVE(need) CLUSTER("reserve", need, .kind = CONSUMER_RESERVE)
#define ALLOCATION(need) CLUSTER("allocation", need, .kind = CONSUMER_ALLOCATION)
#define RUNNING_ON(pages) .running = true, .mapped.in[SMALL] = (pages)
#define KEEPING(pages) .rule = GRANT_PINNED, .had.in[SMALL] = (pages)
#define PROMISED(pages) .had.in[SMALL] = (pages), .promised.in[SMALL] = (pages)

static Pages admit_and_settle(Mandate mandate)
{
    Pages others = { 0 };

    for (size_t p = 0; p < host.pool_count; p++) {
        others.in[p] = pool_in_use(&host.pools[p]);
        FOR_EACH(demand, demands, count)
            others.in[p] -= demand->mapped.in[p];
    }
    Conditions conditions = conditions_make(&host, &intent, mandate, ledgers, &others);
    Pages targets = admit_demands(&conditions, demands, count);
    memset(verdicts, 0, sizeof verdicts);
    settle_grants(&(Verdicts){ verdicts, count }, demands, &conditions, &intent, &targets);
    return targets;
}

#define assert_targets(mandate, small, large)       \
    do {                                            \
        Pages targets = admit_and_settle(mandate);  \
        assert_int_equal(targets.in[SMALL], small); \
        assert_int_equal(targets.in[LARGE], large); \
    } while (0)
#define verdict_of(demand) verdicts[(demand)-demands]
#define assert_lot(demand, id) \
    assert_string_equal(verdict_of(demand).covered ? "covered" : REASON_IDS[(demand)->shortfall], id)

#define UNUSED __attribute__((unused))

/* 1. Exact */

static void each_pool_gets_the_sum_of_its_clusters(UNUSED void **state)
{
    CLUSTER("a", 72);
    CLUSTER("b", 100);
    CLUSTER("c", 2, .pool = LARGE);
    CLUSTER("off", 0);
    assert_targets(WHOLE, 172, 2);
}

static void default_page_size_may_be_1gb(UNUSED void **state)
{
    host.pools[SMALL].is_default = false;
    host.pools[LARGE].is_default = true;
    CLUSTER("a", pages_for(MiB(143), GiB(1)), .pool = (size_t)host_find_pool(&host, 0));
    CLUSTER("b", pages_for(MiB(143), MiB(2)), .pool = (size_t)host_find_pool(&host, MiB(2)));
    assert_targets(WHOLE, 72, 1);
}

static void default_page_size_may_be_512mb_and_the_limits_count_whole_pages(UNUSED void **state)
{
    host.pools[SMALL].is_default = false;
    host.pools[LARGE] = (Pool){ .page_bytes = MiB(512), .is_default = true };
    intent.policy.max_memory.bytes = MiB(2000);
    Demand *a = CLUSTER("a", pages_for(MiB(1025), MiB(512)), .pool = (size_t)host_find_pool(&host, 0));
    Demand *b = CLUSTER("b", pages_for(MiB(143), MiB(512)), .pool = a->pool);
    assert_targets(WHOLE, 0, 3);
    assert_lot(b, "max-memory");
    assert_int_equal(host_find_pool(&host, GiB(1)), -1);
}

/* 2. Whole or nothing */

static void cluster_that_half_fits_gets_no_pages(UNUSED void **state)
{
    Demand *big = CLUSTER("big", 16384), *small = CLUSTER("small", 72);
    assert_targets(WHOLE, 72, 0);
    assert_lot(big, "max-memory");
    assert_int_equal(big->room_bytes, GiB(6));
    assert_lot(small, "covered");
}

static void running_or_starting_come_first_then_priority_then_version(UNUSED void **state)
{
    CLUSTER("a", 1000, .version = 15);
    CLUSTER("b", 1001, .version = 17);
    assert_targets(WHOLE, 2001, 0);
    intent.policy.max_memory.bytes = GiB(2);
    assert_targets(WHOLE, 1001, 0);
    CLUSTER("c", 1002, .version = 10, .priority = 1);
    assert_targets(WHOLE, 1002, 0);
    CLUSTER("d", 1003, .priority = -2, .starting = true);
    assert_targets(WHOLE, 1003, 0);
    CLUSTER("e", 1004, .priority = -1, .running = true);
    assert_targets(WHOLE, 1004, 0);
}

static void short_growth_serves_whom_it_can_and_the_rest_goes_back(UNUSED void **state)
{
    we_added(SMALL, 900, 0);
    intent.outcome.pools[SMALL].growth = STOP_NO_MEMORY;
    Demand *big = CLUSTER("big", 1000, .priority = 1);
    CLUSTER("small", 72);
    assert_targets(WHOLE, 72, 0);
    assert_lot(big, "kernel-short");
}

static void failed_growth_keeps_the_last_grant(UNUSED void **state)
{
    we_added(SMALL, 900, 0);
    intent.outcome.pools[SMALL].growth = STOP_NO_MEMORY;
    Demand *a = CLUSTER("a", 1000, .had.in[SMALL] = 500);
    assert_targets(WHOLE, 500, 0);
    assert_lot(a, "kernel-short");
}

static void need_that_overflows_is_refused(UNUSED void **state)
{
    Demand *a = CLUSTER("a", UINT64_MAX, .pool = LARGE);
    CLUSTER("b", 1, .pool = LARGE);
    assert_targets(WHOLE, 0, 1);
    assert_lot(a, "max-memory");
}

/* 3. Never under a running server */

static void running_cluster_keeps_what_it_uses_and_gets_what_it_will_need(UNUSED void **state)
{
    we_added(SMALL, 500, 500);
    Demand *a = CLUSTER("a", 72, RUNNING_ON(500));
    assert_targets(WHOLE, 500, 0);
    a->pages = 600;
    assert_targets(WHOLE, 600, 0);
    intent.policy.max_memory.bytes = MiB(2);
    assert_targets(WHOLE, 500, 0);
}

static void cluster_that_changes_its_page_size_has_both_until_it_restarts(UNUSED void **state)
{
    we_added(SMALL, 500, 500);
    CLUSTER("a", 1, .pool = LARGE, RUNNING_ON(500));
    assert_targets(WHOLE, 500, 1);
}

static void crashed_server_keeps_the_pages_that_look_free(UNUSED void **state)
{
    we_added(SMALL, 500, 0);
    intent.policy.max_memory.bytes = MiB(2);
    CLUSTER("a", 72, .running = true, .rule = GRANT_LIVE, .had.in[SMALL] = 500);
    assert_targets(WHOLE, 500, 0);
}

static void surplus_under_a_server_is_taken_back_even_while_backing_off(UNUSED void **state)
{
    we_added(SMALL, 100, 500);
    CLUSTER("a", 600, RUNNING_ON(500), KEEPING(600));
    assert_targets(GENTLE, 600, 0);
    assert_targets(BACKING_OFF, 500, 0);
    assert_targets(NOT_FOLLOWING, 100, 0);
}

/* 4. Never starve the host */

static void max_memory_counts_all_pools_to_the_page(UNUSED void **state)
{
    CLUSTER("a", 5, .pool = LARGE);
    Demand *b = CLUSTER("b", 512);
    assert_targets(WHOLE, 512, 5);
    b->pages++;
    assert_targets(WHOLE, 0, 5);
    assert_lot(b, "max-memory");
    assert_int_equal(b->room_bytes, GiB(1));
}

static void growth_leaves_keep_available(UNUSED void **state)
{
    host.available_bytes = GiB(2);
    intent.policy.keep_available.bytes = GiB(1);
    Demand *a = CLUSTER("a", 512);
    assert_targets(WHOLE, 512, 0);
    a->pages++;
    assert_targets(WHOLE, 0, 0);
    assert_lot(a, "keep-available");
}

static void pages_that_are_there_serve_however_little_is_available(UNUSED void **state)
{
    we_added(SMALL, 512, 0);
    host.available_bytes = 0;
    CLUSTER("a", 512);
    /* Giving those back would not make room for this one either. */
    CLUSTER("b", 1, .pool = LARGE, .priority = 1);
    assert_targets(WHOLE, 512, 0);
}

static void strict_overcommit_counts_the_share_that_comes_off_commit_limit(UNUSED void **state)
{
    host.strict_overcommit = true;
    host.commit_percent = 50;
    host.commit_limit_bytes = MiB(4000);
    host.committed_bytes = MiB(3000);
    intent.policy.keep_available.bytes = MiB(500);
    Demand *a = CLUSTER("a", 500);
    assert_targets(WHOLE, 500, 0);
    a->pages++;
    assert_targets(WHOLE, 0, 0);
    assert_lot(a, "commit-limit");
    /* overcommit_kbytes does not move with the pools. */
    host.commit_percent = 0;
    assert_targets(WHOLE, 501, 0);
}

static void surplus_of_others_is_not_memory_to_be_had(UNUSED void **state)
{
    pool_has(SMALL, 0, 2048);
    Demand *a = CLUSTER("a", 3, .pool = LARGE);
    assert_targets(WHOLE, 0, 0);
    assert_lot(a, "max-memory");
}

static void pool_that_cannot_be_lowered_is_not_memory_to_be_had(UNUSED void **state)
{
    we_added(SMALL, 2048, 0);
    CLUSTER("a", 3, .pool = LARGE);
    assert_targets(WHOLE, 0, 3);
    intent.outcome.pools[SMALL].cannot_shrink = true;
    assert_targets(WHOLE, 2048, 0);
}

/* 5. Only our own */

static void pages_of_others_are_added_and_count_against_a_reserve_first(UNUSED void **state)
{
    we_added(SMALL, 100, 30);
    CLUSTER("a", 100);
    assert_targets(WHOLE, 130, 0);
    Demand *reserve = RESERVE(20);
    assert_targets(WHOLE, 130, 0);
    reserve->pages = 50;
    assert_targets(WHOLE, 150, 0);
    assert_lot(reserve, "covered");
}

static void allocation_is_added_like_a_neighbour_and_yields_to_clusters(UNUSED void **state)
{
    Demand *allocation = ALLOCATION(2000);
    RESERVE(50);
    assert_targets(ASKED, 2000, 0);
    CLUSTER("z", 2000, .priority = -1);
    assert_targets(ASKED, 2050, 0);
    assert_lot(allocation, "max-memory");
}

static void allocation_that_takes_a_part_gets_what_no_one_else_has(UNUSED void **state)
{
    intent.policy.max_memory.bytes = MiB(400);
    Demand *cluster = CLUSTER("a", 72);
    Demand *allocation = ALLOCATION(150);
    assert_targets(ASKED, 72, 0);
    allocation->takes_part = true;
    assert_targets(ASKED, 200, 0);
    assert_lot(cluster, "covered");
    assert_lot(allocation, "max-memory");
}

static void pool_that_was_there_serves_and_is_trimmed_only_with_adopt(UNUSED void **state)
{
    pool_has(SMALL, 500, 0);
    Demand *a = CLUSTER("a", 600);
    assert_targets(WHOLE, 600, 0);
    a->pages = 72;
    assert_targets(WHOLE, 500, 0);
    intent.policy.adopt = true;
    assert_targets(GENTLE, 500, 0);
    assert_targets(WHOLE, 72, 0);
}

static void pool_that_was_there_serves_beyond_max_memory(UNUSED void **state)
{
    pool_has(LARGE, 7, 0);
    Demand *a = CLUSTER("a", 7, .pool = LARGE);
    assert_targets(WHOLE, 0, 7);
    assert_lot(a, "covered");
}

static void pool_raised_by_hand_is_theirs_until_they_lower_it(UNUSED void **state)
{
    we_added(SMALL, 100, 0);
    pool_has(SMALL, 300, 0);
    assert_targets(WHOLE, 300, 0);
    ledgers[SMALL] = (Ledger){ .known = true, .baseline = 300, .ceiling = 300 };
    pool_has(SMALL, 20, 0);
    assert_targets(WHOLE, 20, 0);
}

static void overcommit_of_others_is_left_alone_until_we_share_the_pool(UNUSED void **state)
{
    host.pools[SMALL].overcommit = 1000;
    pool_has(SMALL, 0, 40);
    assert_targets(WHOLE, 0, 0);
    CLUSTER("a", 100);
    assert_targets(WHOLE, 140, 0);
}

/* 6. Unknown is not zero */

static void cluster_of_unknown_size_keeps_its_grant_ahead_of_all_growth(UNUSED void **state)
{
    we_added(SMALL, 2000, 0);
    CLUSTER("unsized", 0, KEEPING(2000));
    Demand *b = CLUSTER("b", 2000, .priority = 9);
    assert_targets(WHOLE, 2000, 0);
    assert_lot(b, "max-memory");
}

static void spare_grant_lasts_until_another_needs_the_room(UNUSED void **state)
{
    we_added(SMALL, 2000, 0);
    CLUSTER("old", 0, .rule = GRANT_SPARE, .had.in[SMALL] = 2000);
    assert_targets(ASKED, 2000, 0);
    CLUSTER("new", 2001);
    assert_targets(ASKED, 2001, 0);
}

/* 7. Gentle when unattended */

static void lowered_max_memory_takes_a_grant_only_when_asked(UNUSED void **state)
{
    we_added(SMALL, 500, 0);
    intent.policy.max_memory.bytes = MiB(100);
    CLUSTER("a", 500, KEEPING(500));
    assert_targets(GENTLE, 500, 0);
    assert_targets(ASKED, 500, 0);
    assert_targets(WHOLE, 0, 0);
}

static void cluster_on_small_pages_waits_even_for_a_repair_or_for_pages_just_added(UNUSED void **state)
{
    we_added(SMALL, 0, 0);
    Demand *a = CLUSTER("a", 500, .running = true, .on_small_pages = true, KEEPING(500));
    assert_targets(GENTLE, 0, 0);
    assert_lot(a, "held-back-while-running");
    assert_targets(ASKED, 500, 0);

    we_added(SMALL, 600, 0);
    intent.outcome.pools[SMALL].added = 600;
    Demand *b = CLUSTER("b", 600);
    assert_targets(GENTLE, 600, 0);
    assert_lot(b, "covered");
}

static void pages_that_others_took_are_replaced_only_when_asked(UNUSED void **state)
{
    we_added(SMALL, 100, 30);
    Demand *a = CLUSTER("a", 100, KEEPING(100));
    assert_targets(GENTLE, 100, 0);
    assert_lot(a, "pages-taken");
    assert_int_equal(a->room_bytes, MiB(140));
    assert_targets(ASKED, 130, 0);
}

static void unattended_growth_leaves_a_quarter_of_ram(UNUSED void **state)
{
    host.available_bytes = GiB(3);
    Demand *a = CLUSTER("a", 512);
    assert_targets(GENTLE, 512, 0);
    a->pages++;
    assert_targets(GENTLE, 0, 0);
    assert_lot(a, "held-back-for-memory");
    assert_targets(WHOLE, 513, 0);
}

static void repairing_one_pool_does_not_empty_another(UNUSED void **state)
{
    we_added(SMALL, 1024, 0);
    host.available_bytes = GiB(1);
    CLUSTER("a", 2, .pool = LARGE, .priority = 1, .rule = GRANT_PINNED, .had.in[LARGE] = 2);
    CLUSTER("b", 1024, KEEPING(1024));
    assert_targets(GENTLE, 1024, 0);
}

static void without_follow_nothing_grows(UNUSED void **state)
{
    Demand *a = CLUSTER("a", 72);
    assert_targets(NOT_FOLLOWING, 0, 0);
    assert_lot(a, "not-following");
}

/* 11. Facts apart from plans */

static void short_growth_is_told_by_what_stopped_it(UNUSED void **state)
{
    we_added(SMALL, 100, 0);
    Demand *a = CLUSTER("a", 200);
    intent.outcome.pools[SMALL].growth = STOP_INTERRUPTED;
    assert_targets(WHOLE, 0, 0);
    assert_lot(a, "interrupted");
    intent.outcome.pools[SMALL].growth = STOP_DEADLINE;
    assert_targets(WHOLE, 0, 0);
    assert_lot(a, "deadline");
}

/* 12. The one that changed gives way */

static void
running_cluster_that_grows_yields_to_a_stopped_one_unless_its_priority_is_higher(UNUSED void **state)
{
    we_added(SMALL, 800, 270);
    intent.policy.max_memory.bytes = MiB(2304);
    Demand *grower = CLUSTER("main", 780, RUNNING_ON(270), PROMISED(270)),
           *two = CLUSTER("two", 530, PROMISED(530));
    assert_targets(WHOLE, 800, 0);
    assert_lot(grower, "max-memory");
    assert_lot(two, "covered");
    grower->priority = 1;
    assert_targets(WHOLE, 780, 0);
    assert_lot(grower, "covered");
    assert_int_equal(verdict_of(two).promised.in[SMALL], 0);
}

static void promise_holds_at_a_boot_where_the_grower_gets_none(UNUSED void **state)
{
    intent.policy.max_memory.bytes = MiB(2304);
    Demand *grower = CLUSTER("main", 780, .promised.in[SMALL] = 270, .version = 18);
    CLUSTER("two", 530, .promised.in[SMALL] = 530);
    assert_targets(WHOLE, 530, 0);
    assert_lot(grower, "max-memory");
}

static void promise_without_pages_yields_to_one_with_them(UNUSED void **state)
{
    we_added(SMALL, 530, 0);
    intent.policy.max_memory.bytes = MiB(1200);
    Demand *asker = CLUSTER("main", 270, .promised.in[SMALL] = 270, .starting = true);
    CLUSTER("two", 530, PROMISED(530), .rule = GRANT_KEPT);
    assert_targets(ASKED, 530, 0);
    assert_lot(asker, "max-memory");
}

static void third_cluster_that_grows_does_not_put_a_promise_ahead_of_a_higher_priority(UNUSED void **state)
{
    we_added(SMALL, 530, 0);
    intent.policy.max_memory.bytes = MiB(1200);
    CLUSTER("low", 530, PROMISED(530));
    CLUSTER("high", 500, .priority = 1);
    CLUSTER("third", 10, .running = true);
    assert_targets(WHOLE, 510, 0);
}

static void pages_taken_from_a_neighbour_are_never_promised(UNUSED void **state)
{
    we_added(SMALL, 800, 780);
    intent.policy.max_memory.bytes = MiB(2304);
    Demand *taker = CLUSTER("main", 780, RUNNING_ON(780), PROMISED(270)),
           *two = CLUSTER("two", 530, PROMISED(530));
    assert_targets(WHOLE, 780, 0);
    assert_true(verdict_of(taker).overdrawn);
    assert_int_equal(verdict_of(taker).promised.in[SMALL], 270);
    assert_int_equal(verdict_of(two).promised.in[SMALL], 530);
}

#define ON_A_FRESH_HOST(name) cmocka_unit_test_setup(name, fresh_host)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_A_FRESH_HOST(each_pool_gets_the_sum_of_its_clusters),
        ON_A_FRESH_HOST(default_page_size_may_be_1gb),
        ON_A_FRESH_HOST(default_page_size_may_be_512mb_and_the_limits_count_whole_pages),
        ON_A_FRESH_HOST(cluster_that_half_fits_gets_no_pages),
        ON_A_FRESH_HOST(running_or_starting_come_first_then_priority_then_version),
        ON_A_FRESH_HOST(short_growth_serves_whom_it_can_and_the_rest_goes_back),
        ON_A_FRESH_HOST(failed_growth_keeps_the_last_grant),
        ON_A_FRESH_HOST(need_that_overflows_is_refused),
        ON_A_FRESH_HOST(running_cluster_keeps_what_it_uses_and_gets_what_it_will_need),
        ON_A_FRESH_HOST(cluster_that_changes_its_page_size_has_both_until_it_restarts),
        ON_A_FRESH_HOST(crashed_server_keeps_the_pages_that_look_free),
        ON_A_FRESH_HOST(surplus_under_a_server_is_taken_back_even_while_backing_off),
        ON_A_FRESH_HOST(max_memory_counts_all_pools_to_the_page),
        ON_A_FRESH_HOST(growth_leaves_keep_available),
        ON_A_FRESH_HOST(pages_that_are_there_serve_however_little_is_available),
        ON_A_FRESH_HOST(strict_overcommit_counts_the_share_that_comes_off_commit_limit),
        ON_A_FRESH_HOST(surplus_of_others_is_not_memory_to_be_had),
        ON_A_FRESH_HOST(pool_that_cannot_be_lowered_is_not_memory_to_be_had),
        ON_A_FRESH_HOST(pages_of_others_are_added_and_count_against_a_reserve_first),
        ON_A_FRESH_HOST(allocation_is_added_like_a_neighbour_and_yields_to_clusters),
        ON_A_FRESH_HOST(allocation_that_takes_a_part_gets_what_no_one_else_has),
        ON_A_FRESH_HOST(pool_that_was_there_serves_and_is_trimmed_only_with_adopt),
        ON_A_FRESH_HOST(pool_that_was_there_serves_beyond_max_memory),
        ON_A_FRESH_HOST(pool_raised_by_hand_is_theirs_until_they_lower_it),
        ON_A_FRESH_HOST(overcommit_of_others_is_left_alone_until_we_share_the_pool),
        ON_A_FRESH_HOST(cluster_of_unknown_size_keeps_its_grant_ahead_of_all_growth),
        ON_A_FRESH_HOST(spare_grant_lasts_until_another_needs_the_room),
        ON_A_FRESH_HOST(lowered_max_memory_takes_a_grant_only_when_asked),
        ON_A_FRESH_HOST(cluster_on_small_pages_waits_even_for_a_repair_or_for_pages_just_added),
        ON_A_FRESH_HOST(pages_that_others_took_are_replaced_only_when_asked),
        ON_A_FRESH_HOST(unattended_growth_leaves_a_quarter_of_ram),
        ON_A_FRESH_HOST(repairing_one_pool_does_not_empty_another),
        ON_A_FRESH_HOST(without_follow_nothing_grows),
        ON_A_FRESH_HOST(short_growth_is_told_by_what_stopped_it),
        ON_A_FRESH_HOST(running_cluster_that_grows_yields_to_a_stopped_one_unless_its_priority_is_higher),
        ON_A_FRESH_HOST(promise_holds_at_a_boot_where_the_grower_gets_none),
        ON_A_FRESH_HOST(promise_without_pages_yields_to_one_with_them),
        ON_A_FRESH_HOST(third_cluster_that_grows_does_not_put_a_promise_ahead_of_a_higher_priority),
        ON_A_FRESH_HOST(pages_taken_from_a_neighbour_are_never_promised),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
