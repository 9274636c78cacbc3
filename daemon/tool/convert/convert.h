/* `hugekeep convert`: moves a running server's shared memory onto transparent huge pages with MADV_COLLAPSE,
 * one range of that size at a time. Only root's command runs it, and it reads the server's mappings as root.
 */
#pragma once

#include "report/report.h"

/* Sizes of ranges are in whole huge pages. */
typedef struct {
    uint64_t page_bytes;
    uint64_t segment_bytes, pool_bytes; /* all of it, and the part that is on the pool */
    uint64_t touched_bytes;             /* the other ranges that have a page in memory */
    uint64_t moved_bytes;               /* those that are known to be on huge pages now */
    uint64_t added_bytes;               /* the memory that their untouched pages took */
    Count table_bytes_before, table_bytes_after;
    const char *reason_id; /* why some are left; NULL if none is */
    Error reason;
} Conversion;

typedef void ConvertProgress(uint64_t passed_bytes, uint64_t whole_bytes);

/* An error means that nothing could be moved, and that trying again will not help by itself. Once the work
 * has begun, SIGINT, SIGTERM and SIGHUP stay blocked, and only end it early. */
int convert_run(const ClusterReport *cluster, uint64_t keep_available_bytes, ConvertProgress *progress,
                Conversion *ret, Error *error);
