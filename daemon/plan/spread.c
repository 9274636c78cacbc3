#include "plan/plan.h"

/* Deals `count` out in even rounds among those with room, and returns what is left. */
static uint64_t deal(uint64_t count, uint64_t *room, uint64_t *dealt, size_t hands)
{
    while (count) {
        size_t open = 0;
        for (size_t i = 0; i < hands; i++)
            open += room[i] > 0;
        if (!open)
            break;

        uint64_t round = MAX(count / open, 1);
        for (size_t i = 0; i < hands; i++) {
            uint64_t share = MIN(MIN(round, room[i]), count);
            room[i] -= share;
            dealt[i] += share;
            count -= share;
        }
    }
    return count;
}

void plan_spread(const Pool *pool, NodeSet nodes, uint64_t target, uint64_t ret_pages[NODES_MAX])
{
    uint64_t room[NODES_MAX] = { 0 }, change[NODES_MAX] = { 0 };
    bool grows = target > pool->total;
    uint64_t left = grows ? target - pool->total : pool->total - target;

    for (size_t i = 0; i < pool->node_count; i++)
        if (nodes_have(nodes, pool->nodes[i].id))
            room[i] = grows ? UINT64_MAX : pool->nodes[i].free;
    left = deal(left, room, change, pool->node_count);

    for (size_t i = 0; i < pool->node_count; i++)
        room[i] = grows || nodes_have(nodes, pool->nodes[i].id) ? 0 : pool->nodes[i].free;
    deal(left, room, change, pool->node_count);

    for (size_t i = 0; i < pool->node_count; i++)
        ret_pages[i] = grows ? pool->nodes[i].total + change[i] : pool->nodes[i].total - change[i];
}

uint64_t plan_strays(const Plan *plan, size_t p, NodeSet nodes)
{
    const Pool *pool = &plan->host->pools[p];
    PoolNode outside = { 0 };

    if (plan->mode != PLAN_FULL || pool->surplus)
        return 0;
    FOR_EACH(node, pool->nodes, pool->node_count)
        if (!nodes_have(nodes, node->id)) {
            outside.total += node->total;
            outside.free += node->free;
        }
    /* Neither a reservation nor what was there before is known by node, so both may be out there. */
    return MIN(size_sub(outside.free, pool->reserved), size_sub(outside.total, plan->ledgers[p].baseline));
}

void plan_shares(const Plan *plan, size_t p, NodeSet nodes, uint64_t ret_pages[NODES_MAX])
{
    Pool pool = plan->host->pools[p];
    uint64_t total = pool.total - plan_strays(plan, p, nodes);

    plan_spread(&pool, ~nodes, total, ret_pages);
    pool.total = total;
    for (size_t i = 0; i < pool.node_count; i++) {
        pool.nodes[i].free -= pool.nodes[i].total - ret_pages[i];
        pool.nodes[i].total = ret_pages[i];
    }
    plan_spread(&pool, nodes, plan->target.in[p], ret_pages);
}
