/* What `hugekeep bench` found. */
#pragma once

#include "report/report.h"

#define SETS_MAX 9 /* working sets; each is four times the one before */
#define SET_BYTES_MIN KiB(16)
#define SET_BYTES(set) (SET_BYTES_MIN << 2 * (set))
#define SET_BYTES_MAX SET_BYTES(SETS_MAX - 1)

#define COLUMNS_MAX (2 + POOLS_MAX)

typedef enum {
    PAGES_SMALL,
    PAGES_THP,
    PAGES_POOL
} PageKind;

/* Where a pool's pages came from. */
typedef enum {
    ORIGIN_NONE,
    ORIGIN_UNCLAIMED,
    ORIGIN_RESERVED, /* by the daemon */
    ORIGIN_ADDED,    /* for the moment, without a daemon */
} PageOrigin;

typedef enum {
    PATTERN_SEQUENTIAL,
    PATTERN_RANDOM,
    PATTERN_COUNT
} Pattern;

/* For one cache line. */
typedef struct {
    double first_nsec, steady_nsec;
} Timing;

/* One kind of page. */
typedef struct {
    PageKind kind;
    uint64_t page_bytes; /* 0 if the kernel has none */
    SizeText name;
    PageOrigin origin;
    Error missing; /* why there are no timings, or "" */
    Timing timings[PATTERN_COUNT][SETS_MAX];
} Column;

/* The lowest level of a connection's page tables, once it has touched all of the segment. */
typedef struct {
    const ClusterReport *cluster; /* in the status */
    Count small_bytes, huge_bytes;
} PageTables;

typedef struct {
    size_t set_count;
    Column columns[COLUMNS_MAX]; /* small pages first */
    size_t column_count;
    LIST_OF(uint64_t) cache_bytes; /* of the data caches, from L1 up */
    LIST_OF(PageTables) page_tables;
} Results;

static inline bool column_is_measured(const Column *column)
{
    return !column->missing.text[0];
}

static inline const char *pattern_name(Pattern pattern)
{
    return pattern == PATTERN_RANDOM ? "random" : "sequential";
}

static inline void results_free(Results *results)
{
    free(results->cache_bytes.items);
    free(results->page_tables.items);
}
