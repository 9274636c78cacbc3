/* Which of a pool's pages, and how much of its overcommit, are not hugekeep's: rule 5. The kernel keeps only
 * the sums, so the ledger tells the shares apart by what has changed since the last plan. */
#pragma once

#include "plan/intent.h"

/* Whose the pool's nr_overcommit_hugepages is. */
typedef struct {
    uint64_t theirs; /* the administrator's */
    /* Ours, on top of that. They differ only while it is being written. A value outside them is the
     * administrator's new one. */
    uint64_t least, most;
    uint64_t opened;      /* the most that others may have mapped of ours since the last plan */
    bool opens_at_change; /* a changed file gives this pool the room that is left */
    bool is_refused;      /* by the kernel, as older ones do for pages of 1GB; each new daemon tries once */
} AllowanceLedger;

/* All zero before the first plan of a boot. */
typedef struct {
    bool known;
    uint64_t baseline; /* the size that the pool would have without hugekeep */
    /* The sizes that our own writes can have left. They differ only while it is being resized. A size outside
     * them is a new baseline. */
    uint64_t floor, ceiling;

    uint64_t others;   /* pages in use by anything but the consumers */
    uint64_t accepted; /* of those, what the pool makes up for */
    uint64_t let_in;   /* of those, what only hugekeep has made room for; it goes on top of the baseline */
    uint64_t taken;    /* what they have gained by our allowance since someone last asked for pages */
    uint64_t gained;   /* of that, what is new, until the pool has been raised for it */
    AllowanceLedger allowance;
} Ledger;

/* What has happened in a pool since its ledger was saved. */
typedef struct {
    uint64_t others;    /* in use now by anything but the consumers */
    uint64_t allocated; /* by allocations that have ended, and whose pages may be among those */
    uint64_t let_in;    /* the same, for those that were too large for the baseline */
    uint64_t reserved;  /* what the reserves hold for them */
} OthersUse;

/* Brings the ledger of pool `p` up to date. */
Ledger ledger_update(Ledger ledger, const Host *host, size_t p, OthersUse use, const Intent *intent);
