/* Pages on demand. The kernel makes huge pages during a server's own mmap(), up to nr_overcommit_hugepages.
 * The allowance is what the daemon adds to that number, for the starts that do not ask. It is the end of the
 * list of claims: first the DEMAND claims, and then, while some need is not known, all the room that is left.
 */
#pragma once

#include "plan/tally.h"

typedef struct {
    uint64_t found, pages; /* now, and once the plan is carried out */
    uint64_t reach;        /* while the pool grows, its size and the allowance together stay within this */
    bool opens_at_change;
} Allowance;

typedef struct {
    Allowance of[POOLS_MAX];
    pid_t exposed; /* a server that an allowance would expose to SIGBUS, so that there is none; or 0 */
} Allowances;

/* The tally has weighed every claim. `sizes` are the largest that the pools will have, and `lost` is what
 * something else has just taken out of them. `has_unseen_change`: the clusters' files have changed since they
 * were looked at. */
Allowances allowances_plan(const Tally *tally, const Consumers *consumers, const Pages *sizes,
                           const Pages *lost, bool has_unseen_change);
