/* Times what a new backend pays. fork() copies no page tables for shared memory, so a child takes page faults
 * for pages that have long been there. */
#pragma once

#include "tool/bench/results.h"

typedef struct {
    char *start; /* aligned to the column's pages; NULL if nothing is mapped */
    uint64_t bytes;
} Shared;

/* These two fill in `first_touch_missing` where they fail. A cgroup's hidden limit can kill the one that
 * fills. */
Shared shared_map(Column *column, uint64_t bytes);
void shared_fill(const Shared *shared, Column *column);

/* For a process that has not touched the memory yet. The column keeps the best result of each set. */
void shared_touch(const Shared *shared, size_t set, Column *column);

void shared_unmap(Shared *shared);
