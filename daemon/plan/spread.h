/* How a pool's pages are shared among NUMA nodes. The arrays follow pool->nodes. */
#pragma once

#include "plan/host.h"

/* The configured nodes, or all if the host has none of them. */
NodeSet spread_nodes(const Host *host, NodeSet configured);

/* Each node's share of a pool of `target` pages: the change is spread evenly over `nodes`, and a shrinking
 * node gives only free pages. */
void spread_change(const Pool *pool, NodeSet nodes, uint64_t target, uint64_t ret_pages[NODES_MAX]);

/* Unused pages of ours outside `nodes`. */
uint64_t spread_misplaced(const Pool *pool, NodeSet nodes, uint64_t baseline);

/* Each node's share once `misplaced` pages have been moved into `nodes` and the pool has `target`. */
void spread_after_moving(const Pool *pool, NodeSet nodes, uint64_t misplaced, uint64_t target,
                         uint64_t ret_pages[NODES_MAX]);
