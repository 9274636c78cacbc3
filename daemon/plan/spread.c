#include "plan/spread.h"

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

void spread_change(const Pool *pool, NodeSet nodes, uint64_t target, uint64_t ret_pages[NODES_MAX])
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

NodeSet spread_nodes(const Host *host, NodeSet configured)
{
    FOR_EACH(node, host->pools[0].nodes, host->pools[0].node_count)
        if (nodes_have(configured, node->id))
            return configured;
    return NODES_ALL;
}

uint64_t spread_misplaced(const Pool *pool, NodeSet nodes, uint64_t baseline)
{
    PoolNode outside = { 0 };

    if (pool->surplus)
        return 0;
    FOR_EACH(node, pool->nodes, pool->node_count)
        if (!nodes_have(nodes, node->id)) {
            outside.total += node->total;
            outside.free += node->free;
        }
    /* Neither a reservation nor what was there before is known by node, so both may be out there. */
    return MIN(size_sub(outside.free, pool->reserved), size_sub(outside.total, baseline));
}

void spread_after_moving(const Pool *pool, NodeSet nodes, uint64_t misplaced, uint64_t target,
                         uint64_t ret_pages[NODES_MAX])
{
    Pool emptied = *pool;

    emptied.total -= misplaced;
    spread_change(pool, ~nodes, emptied.total, ret_pages);
    for (size_t i = 0; i < emptied.node_count; i++) {
        emptied.nodes[i].free -= emptied.nodes[i].total - ret_pages[i];
        emptied.nodes[i].total = ret_pages[i];
    }
    spread_change(&emptied, nodes, target, ret_pages);
}
