/* How a pool's pages are shared among NUMA nodes. The arrays follow pool->nodes. */
#pragma once

#include "plan/host.h"

/* The configured nodes, or all if the host has none of them. */
NodeSet spread_nodes(const Host *host, NodeSet configured);

/* Each node's share of a pool of `target` pages: the change is spread evenly over `nodes`, and a shrinking
 * node gives only free pages. */
void spread_change(const Pool *pool, NodeSet nodes, uint64_t target, uint64_t ret_pages[NODES_MAX]);

/* Unused pages that are to change nodes. */
typedef struct {
    NodeSet from, into;
    uint64_t pages;
} Move;

/* Unused pages of ours outside `nodes`. If there are none and `evens_out`, those that some of `nodes` have
 * beyond an even share. */
Move spread_find_move(const Pool *pool, NodeSet nodes, uint64_t baseline, bool evens_out);

/* How many pages, used or not, some of `nodes` have beyond an even share. */
uint64_t spread_uneven(const Pool *pool, NodeSet nodes);

/* Each node's share once the pages have left the nodes that they move from, and the pool has `target`. */
void spread_after_moving(const Pool *pool, NodeSet nodes, Move move, uint64_t target,
                         uint64_t ret_pages[NODES_MAX]);
