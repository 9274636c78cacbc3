/* The parts of `hugekeep bench`. */
#pragma once

#include "cli/cli.h"

#define SET_BYTES_MIN KiB(16)
#define SETS_MAX 9 /* each four times the one before, up to 1GB */
#define SET_BYTES(set) (SET_BYTES_MIN << 2 * (set))

typedef enum {
    PAGES_SMALL,
    PAGES_THP,
    PAGES_POOL
} PageKind;

/* One kind of page, and what came of it. */
typedef struct {
    PageKind kind;
    uint64_t page_bytes;
    SizeText name;
    const char *source; /* of a pool's pages: "unclaimed", "reserved" or "added" */
    Error missing;      /* why there are no timings, or "" */
    struct {
        double first_nsec, steady_nsec;
    } timings[SETS_MAX][2]; /* sequential, random */
} Column;

/* bench_reads.c: fills in the timings, or `missing`. A cgroup's hidden limit can kill the caller. */
void bench_measure(Column *column, size_t set_count);

/* bench_pages.c: pool pages that are no cluster's */
typedef struct {
    int lock_fd, node;
    Pool pool;
    uint64_t added_pages;
} Borrowed;

/* Sets the column's `source`, or `missing`. Give back in either case. */
Borrowed bench_borrow(const Options *options, const Config *config, uint64_t bytes, Column *column);
void bench_give_back(Borrowed *borrowed);

/* bench_text.c */
void bench_print_text(const json_t *report);
