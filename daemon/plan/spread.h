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

/* Finds the pages to move: unused ones on nodes outside `nodes`, beyond the pool's `baseline`. If there are
 * none and `evens_out` is set, it finds the unused pages that some of `nodes` have beyond an even share. */
Move spread_find_move(const Pool *pool, NodeSet nodes, uint64_t baseline, bool evens_out);

/* How many pages, used or not, some of `nodes` have beyond an even share. */
uint64_t spread_uneven(const Pool *pool, NodeSet nodes);

/* How many pages each node has once `move` has been carried out and the pool has been set to `target`. */
void spread_after_moving(const Pool *pool, NodeSet nodes, Move move, uint64_t target,
                         uint64_t ret_pages[NODES_MAX]);
