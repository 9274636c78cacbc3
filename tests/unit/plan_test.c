/* The rules of the pool, one case each. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "base/text.h"
#include "plan/plan.h"

#include <cmocka.h>

enum {
    SMALL,
    LARGE
};

static Host host;
static Policy policy;
static Plan plan;
static Demand demands[8];

/* 8GB, all of it available, with empty pools of 2MB and 1GB pages. */
static int fresh_host(void **state)
{
    (void)state;
    host = (Host){ .memory_bytes = GiB(8), .available_bytes = GiB(8), .pool_count = 2 };
    host.pools[SMALL] = (Pool){ .page_bytes = MiB(2), .is_default = true };
    host.pools[LARGE] = (Pool){ .page_bytes = GiB(1) };
    policy = (Policy){ .max_memory.permyriad = 7500, .keep_available.permyriad = 500, .nodes = NODES_ALL };
    plan = (Plan){ .host = &host, .policy = &policy, .demands = demands };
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
    plan.ledgers[p] = (Ledger){ .known = true, .ceiling = pages };
}

static Demand *add(Demand demand)
{
    demands[plan.demand_count] = demand;
    return &demands[plan.demand_count++];
}

#define CLUSTER(called, need, ...) add((Demand){ .name = (called), .pages = (need), __VA_ARGS__ })
#define RESERVE(need) CLUSTER("reserve", need, .kind = DEMAND_RESERVE)
#define LOAN(need) CLUSTER("loan", need, .kind = DEMAND_LOAN)
#define RUNNING_ON(pages) .running = true, .mapped.in[SMALL] = (pages)
#define KEEPING(pages) .rule = GRANT_PINNED, .had.in[SMALL] = (pages)

#define assert_targets(in_mode, small, large)           \
    do {                                                \
        plan.mode = (in_mode);                          \
        plan_make(&plan);                               \
        assert_int_equal(plan.target.in[SMALL], small); \
        assert_int_equal(plan.target.in[LARGE], large); \
    } while (0)
#define assert_lot(demand, id) \
    assert_string_equal((demand)->covered ? "covered" : SHORTFALL_IDS[(demand)->shortfall], id)

#define UNUSED __attribute__((unused))

/* 1. Exact */

static void each_pool_gets_the_sum_of_its_clusters(UNUSED void **state)
{
    CLUSTER("a", 72);
    CLUSTER("b", 100);
    CLUSTER("c", 2, .pool = LARGE);
    CLUSTER("off", 0);
    assert_targets(PLAN_FULL, 172, 2);
}

static void default_page_size_may_be_1gb(UNUSED void **state)
{
    host.pools[SMALL].is_default = false;
    host.pools[LARGE].is_default = true;
    CLUSTER("a", pages_for(MiB(143), GiB(1)), .pool = (size_t)host_find_pool(&host, 0));
    CLUSTER("b", pages_for(MiB(143), MiB(2)), .pool = (size_t)host_find_pool(&host, MiB(2)));
    assert_targets(PLAN_FULL, 72, 1);
}

static void default_page_size_may_be_512mb_and_the_limits_count_whole_pages(UNUSED void **state)
{
    host.pools[SMALL].is_default = false;
    host.pools[LARGE] = (Pool){ .page_bytes = MiB(512), .is_default = true };
    policy.max_memory.bytes = MiB(2000);
    Demand *a = CLUSTER("a", pages_for(MiB(1025), MiB(512)), .pool = (size_t)host_find_pool(&host, 0));
    Demand *b = CLUSTER("b", pages_for(MiB(143), MiB(512)), .pool = a->pool);
    assert_targets(PLAN_FULL, 0, 3);
    assert_lot(b, "max-memory");
    assert_int_equal(host_find_pool(&host, GiB(1)), -1);
}

/* 2. Whole or nothing */

static void cluster_that_half_fits_gets_no_pages(UNUSED void **state)
{
    Demand *big = CLUSTER("big", 16384), *small = CLUSTER("small", 72);
    assert_targets(PLAN_FULL, 72, 0);
    assert_lot(big, "max-memory");
    assert_int_equal(big->room_bytes, GiB(6));
    assert_lot(small, "covered");
}

static void running_or_starting_come_first_then_priority_then_version(UNUSED void **state)
{
    CLUSTER("a", 1000, .version = 15);
    CLUSTER("b", 1001, .version = 17);
    assert_targets(PLAN_FULL, 2001, 0);
    policy.max_memory.bytes = GiB(2);
    assert_targets(PLAN_FULL, 1001, 0);
    CLUSTER("c", 1002, .version = 10, .priority = 1);
    assert_targets(PLAN_FULL, 1002, 0);
    CLUSTER("d", 1003, .priority = -2, .starting = true);
    assert_targets(PLAN_FULL, 1003, 0);
    CLUSTER("e", 1004, .priority = -1, .running = true);
    assert_targets(PLAN_FULL, 1004, 0);
}

static void short_growth_serves_whom_it_can_and_the_rest_goes_back(UNUSED void **state)
{
    we_added(SMALL, 900, 0);
    plan.capped[SMALL] = true;
    Demand *big = CLUSTER("big", 1000, .priority = 1);
    CLUSTER("small", 72);
    assert_targets(PLAN_FULL, 72, 0);
    assert_lot(big, "kernel-short");
}

static void failed_growth_keeps_the_last_grant(UNUSED void **state)
{
    we_added(SMALL, 900, 0);
    plan.capped[SMALL] = true;
    Demand *a = CLUSTER("a", 1000, .had.in[SMALL] = 500);
    assert_targets(PLAN_FULL, 500, 0);
    assert_lot(a, "kernel-short");
}

static void need_that_overflows_is_refused(UNUSED void **state)
{
    Demand *a = CLUSTER("a", UINT64_MAX, .pool = LARGE);
    CLUSTER("b", 1, .pool = LARGE);
    assert_targets(PLAN_FULL, 0, 1);
    assert_lot(a, "max-memory");
}

/* 3. Never under a running server */

static void running_cluster_keeps_what_it_uses_and_gets_what_it_will_need(UNUSED void **state)
{
    we_added(SMALL, 500, 500);
    Demand *a = CLUSTER("a", 72, RUNNING_ON(500));
    assert_targets(PLAN_FULL, 500, 0);
    a->pages = 600;
    assert_targets(PLAN_FULL, 600, 0);
    policy.max_memory.bytes = MiB(2);
    assert_targets(PLAN_FULL, 500, 0);
}

static void cluster_that_changes_its_page_size_has_both_until_it_restarts(UNUSED void **state)
{
    we_added(SMALL, 500, 500);
    CLUSTER("a", 1, .pool = LARGE, RUNNING_ON(500));
    assert_targets(PLAN_FULL, 500, 1);
}

static void crashed_server_keeps_the_pages_that_look_free(UNUSED void **state)
{
    we_added(SMALL, 500, 0);
    policy.max_memory.bytes = MiB(2);
    CLUSTER("a", 72, .running = true, .rule = GRANT_LIVE, .had.in[SMALL] = 500);
    assert_targets(PLAN_FULL, 500, 0);
}

static void surplus_under_a_server_is_taken_back_even_while_backing_off(UNUSED void **state)
{
    we_added(SMALL, 100, 500);
    CLUSTER("a", 600, RUNNING_ON(500), KEEPING(600));
    assert_targets(PLAN_GENTLE, 600, 0);
    assert_targets(PLAN_PROTECT, 500, 0);
    assert_targets(PLAN_WATCH, 100, 0);
}

/* 4. Never starve the host */

static void max_memory_counts_all_pools_to_the_page(UNUSED void **state)
{
    CLUSTER("a", 5, .pool = LARGE);
    Demand *b = CLUSTER("b", 512);
    assert_targets(PLAN_FULL, 512, 5);
    b->pages++;
    assert_targets(PLAN_FULL, 0, 5);
    assert_lot(b, "max-memory");
    assert_int_equal(b->room_bytes, GiB(1));
}

static void growth_leaves_keep_available(UNUSED void **state)
{
    host.available_bytes = GiB(2);
    policy.keep_available.bytes = GiB(1);
    Demand *a = CLUSTER("a", 512);
    assert_targets(PLAN_FULL, 512, 0);
    a->pages++;
    assert_targets(PLAN_FULL, 0, 0);
    assert_lot(a, "keep-available");
}

static void pages_that_are_there_serve_however_little_is_available(UNUSED void **state)
{
    we_added(SMALL, 512, 0);
    host.available_bytes = 0;
    CLUSTER("a", 512);
    /* Giving those back would not make room for this one either. */
    CLUSTER("b", 1, .pool = LARGE, .priority = 1);
    assert_targets(PLAN_FULL, 512, 0);
}

static void strict_overcommit_counts_the_share_that_comes_off_commit_limit(UNUSED void **state)
{
    host.strict_overcommit = true;
    host.commit_percent = 50;
    host.commit_limit_bytes = MiB(4000);
    host.committed_bytes = MiB(3000);
    policy.keep_available.bytes = MiB(500);
    Demand *a = CLUSTER("a", 500);
    assert_targets(PLAN_FULL, 500, 0);
    a->pages++;
    assert_targets(PLAN_FULL, 0, 0);
    assert_lot(a, "commit-limit");
    /* overcommit_kbytes does not move with the pools. */
    host.commit_percent = 0;
    assert_targets(PLAN_FULL, 501, 0);
}

static void surplus_of_others_is_not_memory_to_be_had(UNUSED void **state)
{
    pool_has(SMALL, 0, 2048);
    Demand *a = CLUSTER("a", 3, .pool = LARGE);
    assert_targets(PLAN_FULL, 0, 0);
    assert_lot(a, "max-memory");
}

static void pool_that_cannot_be_lowered_is_not_memory_to_be_had(UNUSED void **state)
{
    we_added(SMALL, 2048, 0);
    CLUSTER("a", 3, .pool = LARGE);
    assert_targets(PLAN_FULL, 0, 3);
    plan.floored[SMALL] = true;
    assert_targets(PLAN_FULL, 2048, 0);
}

/* 5. Only our own */

static void pages_of_others_are_added_and_count_against_a_reserve_first(UNUSED void **state)
{
    we_added(SMALL, 100, 30);
    CLUSTER("a", 100);
    assert_targets(PLAN_FULL, 130, 0);
    Demand *reserve = RESERVE(20);
    assert_targets(PLAN_FULL, 130, 0);
    reserve->pages = 50;
    assert_targets(PLAN_FULL, 150, 0);
    assert_lot(reserve, "covered");
}

static void loan_is_added_like_a_neighbour_and_yields_to_clusters(UNUSED void **state)
{
    Demand *loan = LOAN(2000);
    RESERVE(50);
    assert_targets(PLAN_RESERVE, 2000, 0);
    CLUSTER("z", 2000, .priority = -1);
    assert_targets(PLAN_RESERVE, 2050, 0);
    assert_lot(loan, "max-memory");
}

static void pool_that_was_there_serves_and_is_trimmed_only_with_adopt(UNUSED void **state)
{
    pool_has(SMALL, 500, 0);
    Demand *a = CLUSTER("a", 600);
    assert_targets(PLAN_FULL, 600, 0);
    a->pages = 72;
    assert_targets(PLAN_FULL, 500, 0);
    policy.adopt = true;
    assert_targets(PLAN_GENTLE, 500, 0);
    assert_targets(PLAN_FULL, 72, 0);
}

static void pool_that_was_there_serves_beyond_max_memory(UNUSED void **state)
{
    pool_has(LARGE, 7, 0);
    Demand *a = CLUSTER("a", 7, .pool = LARGE);
    assert_targets(PLAN_FULL, 0, 7);
    assert_lot(a, "covered");
}

static void pool_raised_by_hand_is_theirs_until_they_lower_it(UNUSED void **state)
{
    we_added(SMALL, 100, 0);
    pool_has(SMALL, 300, 0);
    assert_targets(PLAN_FULL, 300, 0);
    pool_has(SMALL, 20, 0);
    assert_targets(PLAN_FULL, 20, 0);
}

static void overcommit_of_others_is_left_alone_until_we_share_the_pool(UNUSED void **state)
{
    host.pools[SMALL].overcommit = 1000;
    pool_has(SMALL, 0, 40);
    assert_targets(PLAN_FULL, 0, 0);
    CLUSTER("a", 100);
    assert_targets(PLAN_FULL, 140, 0);
}

/* 6. Unknown is not zero */

static void cluster_of_unknown_size_keeps_its_grant_ahead_of_all_growth(UNUSED void **state)
{
    we_added(SMALL, 2000, 0);
    CLUSTER("unsized", 0, KEEPING(2000));
    Demand *b = CLUSTER("b", 2000, .priority = 9);
    assert_targets(PLAN_FULL, 2000, 0);
    assert_lot(b, "max-memory");
}

static void spare_grant_lasts_until_another_needs_the_room(UNUSED void **state)
{
    we_added(SMALL, 2000, 0);
    CLUSTER("old", 0, .rule = GRANT_SPARE, .had.in[SMALL] = 2000);
    assert_targets(PLAN_RESERVE, 2000, 0);
    CLUSTER("new", 2001);
    assert_targets(PLAN_RESERVE, 2001, 0);
}

/* 7. Gentle when unattended */

static void lowered_max_memory_takes_a_grant_only_when_asked(UNUSED void **state)
{
    we_added(SMALL, 500, 0);
    policy.max_memory.bytes = MiB(100);
    CLUSTER("a", 500, KEEPING(500));
    assert_targets(PLAN_GENTLE, 500, 0);
    assert_targets(PLAN_RESERVE, 500, 0);
    assert_targets(PLAN_FULL, 0, 0);
}

static void cluster_on_small_pages_waits_even_for_a_repair_or_for_pages_just_added(UNUSED void **state)
{
    we_added(SMALL, 0, 0);
    Demand *a = CLUSTER("a", 500, .running = true, .on_small_pages = true, KEEPING(500));
    assert_targets(PLAN_GENTLE, 0, 0);
    assert_lot(a, "held-back-while-running");
    assert_targets(PLAN_RESERVE, 500, 0);

    we_added(SMALL, 600, 0);
    plan.gained.in[SMALL] = 600;
    Demand *b = CLUSTER("b", 600);
    assert_targets(PLAN_GENTLE, 600, 0);
    assert_lot(b, "covered");
}

static void pages_that_others_took_are_replaced_only_when_asked(UNUSED void **state)
{
    we_added(SMALL, 100, 30);
    Demand *a = CLUSTER("a", 100, KEEPING(100));
    assert_targets(PLAN_GENTLE, 100, 0);
    assert_lot(a, "pages-taken");
    assert_int_equal(a->room_bytes, MiB(140));
    assert_targets(PLAN_RESERVE, 130, 0);
}

static void unattended_growth_leaves_a_quarter_of_ram(UNUSED void **state)
{
    host.available_bytes = GiB(3);
    Demand *a = CLUSTER("a", 512);
    assert_targets(PLAN_GENTLE, 512, 0);
    a->pages++;
    assert_targets(PLAN_GENTLE, 0, 0);
    assert_lot(a, "held-back-for-memory");
    assert_targets(PLAN_FULL, 513, 0);
}

static void repairing_one_pool_does_not_empty_another(UNUSED void **state)
{
    we_added(SMALL, 1024, 0);
    host.available_bytes = GiB(1);
    CLUSTER("a", 2, .pool = LARGE, .priority = 1, .rule = GRANT_PINNED, .had.in[LARGE] = 2);
    CLUSTER("b", 1024, KEEPING(1024));
    assert_targets(PLAN_GENTLE, 1024, 0);
}

static void without_follow_nothing_grows(UNUSED void **state)
{
    Demand *a = CLUSTER("a", 72);
    assert_targets(PLAN_WATCH, 0, 0);
    assert_lot(a, "not-following");
}

/* NUMA */

#define NODE(id) (UINT64_C(1) << (id))

/* Nodes 0, 1 and 5, each as { total, free }. */
static void nodes_hold(const uint64_t pages[3][2])
{
    Pool *pool = &host.pools[SMALL];

    pool->node_count = 3;
    pool->total = pool->free = 0;
    for (unsigned i = 0; i < 3; i++) {
        pool->nodes[i] = (PoolNode){ i < 2 ? i : 5, pages[i][0], pages[i][1], 0 };
        pool->total += pages[i][0];
        pool->free += pages[i][1];
    }
}

#define assert_shares(call, expected)                                                     \
    do {                                                                                  \
        uint64_t shares[NODES_MAX];                                                       \
        char text[64];                                                                    \
        call;                                                                             \
        PRINT(text, "%" PRIu64 " %" PRIu64 " %" PRIu64, shares[0], shares[1], shares[2]); \
        assert_string_equal(text, expected);                                              \
    } while (0)

static void growth_is_spread_evenly_over_the_allowed_nodes(UNUSED void **state)
{
    nodes_hold((const uint64_t[3][2]){ { 10, 10 } });
    assert_shares(plan_spread(host.pools, NODES_ALL, 21, shares), "14 4 3");
    assert_shares(plan_spread(host.pools, NODE(1) | NODE(5), 20, shares), "10 5 5");
    assert_shares(plan_spread(host.pools, NODE(5), 10, shares), "10 0 0");
}

static void shrinking_takes_only_free_pages_and_the_allowed_nodes_first(UNUSED void **state)
{
    nodes_hold((const uint64_t[3][2]){ { 10, 1 }, { 10, 10 }, { 10, 10 } });
    assert_shares(plan_spread(host.pools, NODES_ALL, 21, shares), "9 6 6");
    assert_shares(plan_spread(host.pools, NODE(1), 17, shares), "9 0 8");
    assert_shares(plan_spread(host.pools, NODES_ALL, 0, shares), "9 0 0");
}

static void apply_moves_only_unused_pages_of_ours_into_nodes(UNUSED void **state)
{
    we_added(SMALL, 30, 0);
    nodes_hold((const uint64_t[3][2]){ { 10, 10 }, { 10, 10 }, { 10, 10 } });
    CLUSTER("a", 30);
    assert_targets(PLAN_GENTLE, 30, 0);
    assert_shares(plan_shares(&plan, SMALL, NODE(1), shares), "10 10 10");
    assert_targets(PLAN_FULL, 30, 0);
    assert_shares(plan_shares(&plan, SMALL, NODE(1), shares), "0 30 0");
    plan.ledgers[SMALL].baseline = 4;
    assert_shares(plan_shares(&plan, SMALL, NODE(1), shares), "2 26 2");
    host.pools[SMALL].reserved = 12;
    assert_shares(plan_shares(&plan, SMALL, NODE(1), shares), "6 18 6");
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
        ON_A_FRESH_HOST(loan_is_added_like_a_neighbour_and_yields_to_clusters),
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
        ON_A_FRESH_HOST(growth_is_spread_evenly_over_the_allowed_nodes),
        ON_A_FRESH_HOST(shrinking_takes_only_free_pages_and_the_allowed_nodes_first),
        ON_A_FRESH_HOST(apply_moves_only_unused_pages_of_ours_into_nodes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
