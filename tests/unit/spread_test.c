/* How a pool's pages are shared among NUMA nodes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "base/text.h"
#include "plan/spread.h"

#include <cmocka.h>

#define UNUSED __attribute__((unused))

static Pool pool;

#define NODE(id) (UINT64_C(1) << (id))

/* Nodes 0, 1 and 5, each as { total, free }. */
static void nodes_hold(const uint64_t pages[3][2])
{
    pool = (Pool){ .page_bytes = MiB(2), .node_count = 3 };
    for (unsigned i = 0; i < 3; i++) {
        pool.nodes[i] = (PoolNode){ i < 2 ? i : 5, pages[i][0], pages[i][1], 0 };
        pool.total += pages[i][0];
        pool.free += pages[i][1];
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
    assert_shares(spread_change(&pool, NODES_ALL, 21, shares), "14 4 3");
    assert_shares(spread_change(&pool, NODE(1) | NODE(5), 20, shares), "10 5 5");
    assert_shares(spread_change(&pool, NODE(5), 10, shares), "10 0 0");
}

static void shrinking_takes_only_free_pages_and_the_allowed_nodes_first(UNUSED void **state)
{
    nodes_hold((const uint64_t[3][2]){ { 10, 1 }, { 10, 10 }, { 10, 10 } });
    assert_shares(spread_change(&pool, NODES_ALL, 21, shares), "9 6 6");
    assert_shares(spread_change(&pool, NODE(1), 17, shares), "9 0 8");
    assert_shares(spread_change(&pool, NODES_ALL, 0, shares), "9 0 0");
}

static void shares_after_moving(NodeSet nodes, uint64_t baseline, uint64_t *ret)
{
    spread_after_moving(&pool, nodes, spread_find_move(&pool, nodes, baseline, false), pool.total, ret);
}

static void apply_moves_only_unused_pages_of_ours_into_nodes(UNUSED void **state)
{
    nodes_hold((const uint64_t[3][2]){ { 10, 10 }, { 10, 10 }, { 10, 10 } });
    assert_shares(shares_after_moving(NODE(1), 0, shares), "0 30 0");
    assert_shares(shares_after_moving(NODE(1), 4, shares), "2 26 2");
    pool.reserved = 12;
    assert_shares(shares_after_moving(NODE(1), 4, shares), "6 18 6");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(growth_is_spread_evenly_over_the_allowed_nodes),
        cmocka_unit_test(shrinking_takes_only_free_pages_and_the_allowed_nodes_first),
        cmocka_unit_test(apply_moves_only_unused_pages_of_ours_into_nodes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
