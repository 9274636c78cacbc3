/* What the kernel really gave, and why it stopped. When that is short, the keeper plans again with it. */
#pragma once

#include "plan/host.h"

typedef enum {
    STOP_DONE,
    STOP_NO_MEMORY,      /* the kernel found no more pages */
    STOP_KEEP_AVAILABLE, /* the host has allocated since the limits were read */
    STOP_REFUSED,        /* the write failed */
    STOP_DEADLINE,
    STOP_INTERRUPTED,
} Stop;

typedef struct {
    Stop growth; /* why its growth fell short */
    bool cannot_shrink, allowance_refused;
    bool has_moved; /* pages between nodes, or has tried to */
} PoolOutcome;

/* All zero before the first write. */
typedef struct {
    PoolOutcome pools[POOLS_MAX];
    bool knob_refused[KNOB_COUNT];
    bool repaired; /* a write has undone someone else's */
    bool is_final; /* the keeper will write no more, so the plan has to do with the kernel as it is */
} Outcome;
