/* `hugekeep advise`: whether huge pages pay for a cluster. They spare page tables, and the page faults of new
 * backends. activity.c measures both on the running servers, and advice.c weighs them against the memory that
 * the pool pins. docs/performance.md has the measurements behind the thresholds. */
#pragma once

#include "report/report.h"

/* What a watch of its running server showed. */
typedef struct {
    Count new_backends_seen;     /* during the watch; not known if the server could not be watched */
    Count new_backends_a_minute; /* not known where too few were seen to tell */
    Count own_table_bytes;       /* of an average process, for all but the segment */
    uint64_t touched_pool_bytes; /* what each process has touched of a pool, added up */
} Activity;

typedef enum {
    WORTH_UNKNOWN,
    NOT_WORTH_IT,
    MARGINAL,
    WORTH_IT
} Worth;

typedef struct {
    Count tables_on_huge_pages;                         /* of today's processes, in bytes */
    Count tables_at_most, tables_at_most_on_huge_pages; /* at max_connections */
    Count pinned_bytes;
    Worth worth;
    Message reason, next; /* whole sentences */
    Message command;      /* the one that `next` quotes; or "" */
} Advice;

Advice advice_for(const Report *report, const ClusterReport *cluster, const Activity *activity);

/* NULL for WORTH_UNKNOWN. */
const char *worth_name(Worth worth);

/* What one process needs for a whole segment, at the lowest level of its page tables. */
uint64_t page_table_bytes_for(uint64_t segment_bytes, uint64_t page_bytes);

/* The times at which a server's new backends were seen, in order, in microseconds since the watch began. */
typedef LIST_OF(uint64_t) Arrivals;

uint64_t arrivals_a_minute(const Arrivals *arrivals, uint64_t watched_usec);

/* Called about once a second during a watch. */
typedef void WatchProgress(uint64_t done_usec, uint64_t whole_usec);

/* Watches all running servers at once, for that long; with none it returns at once. Returns one for each of
 * the report's clusters; to be freed. */
Activity *activities_watch(const Report *report, uint64_t watch_usec, WatchProgress *progress);
