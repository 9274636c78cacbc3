/* Moves one pool to a size: in steps, node by node where that is asked, and trying harder when it falls
 * short. Each keeps `pool` up to date with what is read back. */
#pragma once

#include "keeper/writer.h"

typedef struct {
    uint64_t pages;
    NodeSet nodes;
    uint64_t keep_bytes; /* of the available memory */
    bool may_drop_caches;
    uint64_t reach;             /* see Allowance */
    uint64_t overcommit_theirs; /* which is not ours to lower */
} GrowthGoal;

Stop pool_grow(Writer *writer, Pool *pool, GrowthGoal goal);

/* Takes `misplaced` pages from outside `nodes` first. False if the kernel refuses. */
bool pool_shrink(Writer *writer, Pool *pool, uint64_t target, NodeSet nodes, uint64_t misplaced);
