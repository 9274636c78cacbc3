/* Four values in, every decision out: who is served, what fits, what is kept, and why. No I/O. */
#pragma once

#include "plan/allowance.h"
#include "plan/demand.h"
#include "plan/knobs.h"
#include "plan/verdict.h"

/* Growth for one caller, on the NUMA nodes that it is bound to. */
typedef struct {
    NodeSet nodes;
    uint64_t pages;
} BoundGrowth;

typedef struct {
    uint64_t target;
    bool resize;                /* it is to be set to `target` now */
    bool was_lowered;           /* by something else, since our last write */
    LIST_OF(BoundGrowth) bound; /* the part of its growth that is not for all of the plan's `nodes` */
    uint64_t misplaced;         /* unused pages of ours outside those, which a whole plan moves there */
    uint64_t move_step;         /* how many of them to move at a time, now; 0 for none */
    uint64_t others;            /* in use by anything but the consumers */
    Ledger ledger;
} PoolPlan;

typedef struct {
    Mandate mandate;
    NodeSet nodes;       /* where pools grow */
    uint64_t keep_bytes; /* of the available memory, which growth must leave */
    bool may_drop_caches;
    bool is_provisional; /* time alone can change it, so it is worth making again */
    PoolPlan pools[POOLS_MAX];
    Allowances allowances;
    uint64_t changed_usec; /* for the State */
    KnobPlan knobs[KNOB_COUNT];
    Verdicts verdicts; /* the consumers', in their order; then those of other records and new allocations */
    Demand *demands;   /* one for each verdict */
    Reply *replies;    /* one for each request */
} Plan;

/* The plan points into `consumers` and `intent`. For PLAN and LOOK it is what APPLY would do. */
Plan plan_make(const Consumers *consumers, const Host *host, const State *state, const Intent *intent);
void plan_free(Plan *plan);

/* For a sign that a start may need more. It cannot wait for a look at the clusters, so it plans only the
 * allowances, and is provisional if such a look has to follow. */
Plan plan_for_sign(const Host *host, const State *state, const Intent *intent);

/* Whether anything is to be written to the kernel. */
bool plan_has_writes(const Plan *plan);

/* Rule 8: what to save before those writes. It has the old grants, and allows for the new pages. */
State plan_intended_state(const Plan *plan, const Host *host);

/* What to save once nothing is left to write. */
State plan_final_state(const Plan *plan, const Host *host);
