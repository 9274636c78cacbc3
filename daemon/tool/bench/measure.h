/* The steps of one column of `bench`: getting its pages (pages.c), and timing them (measure.c). */
#pragma once

#include "tool/bench/bench.h"

/* All zero is fit for pages_give_back(). */
typedef struct {
    PageOrigin origin;
    bool must_return; /* this process has borrowed, or tried to */
    uint64_t page_bytes;
    uint64_t size_before; /* of the pool, where pages were added */
} PoolPages;

/* With ORIGIN_NONE, `error` says why; else it is left alone. Give back in either case. */
PoolPages pages_get(const PageSupply *supply, uint64_t bytes, uint64_t page_bytes, Error *error);
void pages_give_back(const PageSupply *supply, const PoolPages *pages);

/* Fills in the timings, or `missing`. A cgroup's hidden limit can kill the caller. */
void reads_measure(Column *column, size_t set_count);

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
