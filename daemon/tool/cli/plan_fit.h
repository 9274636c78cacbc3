/* plan --fit: the largest shared_buffers whose whole segment fits a size. The sizes come from plans. */
#pragma once

#include "base/size.h"

#define FIT_MEGABYTES_MAX ((UINT64_C(8) << 20) - 1) /* PostgreSQL takes less than 8TB */

/* Starts zeroed. */
typedef struct {
    uint64_t fits, too_large; /* the closest that were tried, in MB; 0 for none */
    unsigned tries;
} FitSearch;

uint64_t fit_first(uint64_t room_bytes);

/* Takes the segment of the value that was tried, and returns the next to try. At 0, `fits` is the answer. */
uint64_t fit_next(FitSearch *search, uint64_t tried, uint64_t segment_bytes, uint64_t room_bytes);
