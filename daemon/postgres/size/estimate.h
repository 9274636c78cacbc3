/* The size of the main shared memory segment, for when no binary can be asked. */
#pragma once

#include "base/size.h"
#include "postgres/conf/settings.h"

typedef struct {
    uint64_t segment_bytes;   /* never under the real size, as far as the extensions are known */
    uint64_t extension_bytes; /* the preloaded libraries' part of it */
    char warning[1024]; /* names unknown extensions and their allowance, or too new a major; else empty */
    const char *largest_rest; /* of what is neither buffers nor extensions, with the settings that size it */
} Estimate;

/* `version` is the major; 0 is taken as the newest known. `wal_segment_bytes` 0 is the usual 16MB. */
int estimate_segment(const Settings *settings, unsigned version, uint64_t wal_segment_bytes, Estimate *ret,
                     Error *error);

/* max_connections; its default where the value is wrong. */
uint64_t estimate_connections(const Settings *settings);

/* What preloaded libraries add to the segment, and what their sizes share with the server's own. */

#define PROCESSES_MAX 262143 /* MAX_BACKENDS */

/* The counts that most structures are multiples of. */
typedef struct {
    uint64_t buffers;
    uint64_t workers;     /* max_worker_processes */
    uint64_t backends;    /* MaxBackends: connections, workers of all kinds and WAL senders */
    uint64_t processes;   /* backends and auxiliary processes */
    uint64_t prepared;    /* max_prepared_transactions */
    uint64_t query_bytes; /* track_activity_query_size */
} Counts;

static inline uint64_t power_of_two_from(uint64_t number)
{
    return number <= 1 ? 1 : UINT64_C(2) << (63 - __builtin_clzll(number - 1));
}

/* hash_estimate_size(): a header, a directory of 256-bucket segments, and linked entries in batches. */
static inline uint64_t hash_table_bytes(uint64_t entries, uint64_t entry_bytes)
{
    uint64_t buckets = MAX(power_of_two_from(entries), 256);
    return 1024 + 8 * (MAX(buckets / 256, 256) + buckets) + (entries + 63) * (16 + round_up(entry_bytes, 8));
}

/* Appends the bare name of each preloaded library, once. */
void extensions_preloaded(Values *values, Words *names);

/* Fills in `extension_bytes` and `warning` of a zeroed estimate. */
void extensions_estimate(const Words *names, const Values *values, const Counts *counts, Estimate *estimate);
