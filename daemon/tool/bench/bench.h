/* `hugekeep bench`: what huge pages buy on this host. For each kind of page it times reads and a new
 * process's first touch, and for each cluster it works out the page tables. It gets pool pages as any client
 * does, and never writes the pool itself. */
#pragma once

#include <jansson.h>
#include <sys/mman.h>

#include "keeper/keeper.h"
#include "report/report.h"

#define SETS_MAX 9 /* working sets; each is four times the one before */
#define SET_BYTES_MIN KiB(16)
#define SET_BYTES(set) (SET_BYTES_MIN << 2 * (set))
#define SET_BYTES_MAX SET_BYTES(SETS_MAX - 1)

#define COLUMNS_MAX (2 + POOLS_MAX)

#define RANDOM_FACTOR UINT64_C(6364136223846793005) /* of a linear congruential sequence */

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

/* For a new process's FIRST_TOUCH_READS random reads of shared memory that another has filled. */
#define FIRST_TOUCH_READS 200
typedef struct {
    double read_nsec; /* for one */
    uint64_t faults;  /* for all */
} FirstTouch;

/* One kind of page. */
typedef struct {
    PageKind kind;
    uint64_t page_bytes; /* 0 if the kernel has none */
    SizeText name;
    PageOrigin origin;
    Error missing; /* why there are no timings, or "" */
    Timing timings[PATTERN_COUNT][SETS_MAX];
    Error first_touch_missing; /* why only these are missing, or "" */
    FirstTouch first_touches[SETS_MAX];
} Column;

typedef struct {
    size_t set_count;
    Column columns[COLUMNS_MAX]; /* small pages first */
    size_t column_count;
    LIST_OF(uint64_t) cache_bytes; /* of the data caches, from L1 up */
    const Report *status;          /* for its clusters' page tables */
} Results;

/* What mmap() needs for this kind of page. */
static inline int column_map_flags(const Column *column)
{
    return column->kind == PAGES_POOL ? MAP_HUGETLB | __builtin_ctzll(column->page_bytes) << MAP_HUGE_SHIFT
                                      : 0;
}

static inline bool column_is_measured(const Column *column)
{
    return !column->missing.text[0];
}

static inline bool column_has_first_touch(const Column *column)
{
    return column_is_measured(column) && !column->first_touch_missing.text[0];
}

static inline const char *pattern_name(Pattern pattern)
{
    return pattern == PATTERN_RANDOM ? "random" : "sequential";
}

static inline void results_free(Results *results)
{
    free(results->cache_bytes.items);
}

typedef struct {
    LocalKeeper keeper;
    Caller caller;
    const Report *status; /* from before the first measurement */
    void (*warn)(const char *text);
} PageSupply;

/* -ENOSPC if keep_available leaves no memory. A signal to stop ends the process, once its pages are back. */
int bench_run(const PageSupply *supply, uint64_t largest_bytes, Results *ret, Error *error);

/* Three lines, and with `is_verbose` all tables. */
void bench_print_text(const Results *results, bool is_verbose);

json_t *bench_to_json(const Results *results);
