/* The size of the main shared memory segment, for when no binary can be asked. */
#pragma once

#include "postgres/conf/settings.h"

typedef struct {
    uint64_t segment_bytes;   /* never under the real size, as far as the extensions are known */
    uint64_t extension_bytes; /* the preloaded libraries' part of it */
    char warning[512]; /* names unknown extensions and their allowance, or too new a major; else empty */
    const char *largest_rest; /* of what is neither buffers nor extensions, with the settings that size it */
} Estimate;

/* `version` is the major; 0 is taken as the newest known. `wal_segment_bytes` 0 is the usual 16MB. */
int estimate_segment(const Settings *settings, unsigned version, uint64_t wal_segment_bytes, Estimate *ret,
                     Error *error);

/* max_connections; its default where the value is wrong. */
uint64_t estimate_connections(const Settings *settings);
