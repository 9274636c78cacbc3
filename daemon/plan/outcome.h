/* What the kernel really gave, and why it stopped. When that is short, the keeper plans again with it. */
#pragma once

#include "plan/host.h"

typedef enum {
    STOP_DONE,
    STOP_NO_MEMORY,      /* the kernel found no more pages */
    STOP_KEEP_AVAILABLE, /* the host has allocated since the plan was made */
    STOP_REFUSED,        /* the write failed */
    STOP_DEADLINE,
    STOP_INTERRUPTED,
} Stop;

typedef struct {
    uint64_t added;         /* pages, over all tries */
    Stop growth;            /* why the first growth that fell short did */
    unsigned short_growths; /* how many did */
    bool cannot_shrink, allowance_refused;
    bool has_moved; /* pages between nodes, or has tried to */

    /* Growth first makes all surplus pages permanent, a stranger's too; one that is given up has to undo
     * that. */
    bool grew_beside_allowance;
    uint64_t size_before;
} PoolOutcome;

/* All zero before the first write. */
typedef struct {
    PoolOutcome pools[POOLS_MAX];
    bool knob_refused[KNOB_COUNT];
    bool repaired; /* a write has undone someone else's */
} Outcome;
