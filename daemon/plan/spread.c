#include "plan/spread.h"

/* Adds `count` pages to `shares`, evenly, giving node i no more than room[i]. Returns the pages that no node
 * could take. */
static uint64_t share_evenly(uint64_t count, uint64_t *room, uint64_t *shares, size_t node_count)
{
    while (count) {
        size_t open = 0;
        for (size_t i = 0; i < node_count; i++)
            open += room[i] > 0;
        if (!open)
            break;

        uint64_t round = MAX(count / open, 1);
        for (size_t i = 0; i < node_count; i++) {
            uint64_t share = MIN(MIN(round, room[i]), count);
            room[i] -= share;
            shares[i] += share;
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
    left = share_evenly(left, room, change, pool->node_count);

    for (size_t i = 0; i < pool->node_count; i++)
        room[i] = grows || nodes_have(nodes, pool->nodes[i].id) ? 0 : pool->nodes[i].free;
    share_evenly(left, room, change, pool->node_count);

    for (size_t i = 0; i < pool->node_count; i++)
        ret_pages[i] = grows ? pool->nodes[i].total + change[i] : pool->nodes[i].total - change[i];
}

NodeSet spread_nodes(const Host *host, NodeSet configured)
{
    return configured & host_nodes(host) ? configured : NODES_ALL;
}

static uint64_t count_outside(const Pool *pool, NodeSet nodes, uint64_t baseline)
{
    PoolNode outside = { 0 };

    FOR_EACH(node, pool->nodes, pool->node_count)
        if (!nodes_have(nodes, node->id)) {
            outside.total += node->total;
            outside.free += node->free;
        }
    /* Two kinds of page must not be moved: those that are mapped but not touched yet (`reserved`), which
     * count as free, and the baseline's. The kernel does not tell which nodes they are on, so all are assumed
     * to be outside `nodes`. */
    return MIN(size_sub(outside.free, pool->reserved), size_sub(outside.total, baseline));
}

/* The pages that each of `nodes` would have if theirs were shared evenly among them, rounded up. */
static uint64_t even_share(const Pool *pool, NodeSet nodes)
{
    uint64_t pages = 0, count = 0;

    FOR_EACH(node, pool->nodes, pool->node_count)
        if (nodes_have(nodes, node->id)) {
            pages += node->total;
            count++;
        }
    return count ? (pages + count - 1) / count : 0;
}

uint64_t spread_uneven(const Pool *pool, NodeSet nodes)
{
    uint64_t share = even_share(pool, nodes), uneven = 0;

    FOR_EACH(node, pool->nodes, pool->node_count)
        if (nodes_have(nodes, node->id))
            uneven += size_sub(node->total, share);
    return uneven;
}

Move spread_find_move(const Pool *pool, NodeSet nodes, uint64_t baseline, bool evens_out)
{
    uint64_t share = even_share(pool, nodes), unused = 0;
    Move move = { ~nodes, nodes, pool->surplus ? 0 : count_outside(pool, nodes, baseline) };

    /* A pool with a baseline is not evened out: someone else sized it, and may have made it uneven on
     * purpose. */
    if (move.pages || !evens_out || baseline || pool->surplus)
        return move;
    move = (Move){ 0 };
    FOR_EACH(node, pool->nodes, pool->node_count) {
        if (!nodes_have(nodes, node->id) || node->total == share)
            continue;
        if (node->total < share) {
            move.into |= UINT64_C(1) << node->id;
        } else {
            move.from |= UINT64_C(1) << node->id;
            move.pages += MIN(node->total - share, node->free);
            unused += node->free;
        }
    }
    move.pages = MIN(move.pages, size_sub(unused, pool->reserved));
    return move;
}

void spread_after_moving(const Pool *pool, NodeSet nodes, Move move, uint64_t target,
                         uint64_t ret_pages[NODES_MAX])
{
    Pool emptied = *pool;

    emptied.total -= move.pages;
    spread_change(pool, move.from, emptied.total, ret_pages);
    for (size_t i = 0; i < emptied.node_count; i++) {
        emptied.nodes[i].free -= emptied.nodes[i].total - ret_pages[i];
        emptied.nodes[i].total = ret_pages[i];
    }
    spread_change(&emptied, move.pages ? move.into : nodes, target, ret_pages);
}
