/* The planner: four values in, and every decision out. It does no I/O.
 *
 * A consumer is a cluster, a [reserve] or an allocation by size. Each has a few claims on the pools. All
 * claims make one ordered list, and one loop goes down it, holding each claim that the limits leave room for.
 * What is held gives the pools' sizes. To see who gets pages, read these, in this order:
 *
 *   occasion.c   what each occasion may do; narrow_occasion() in plan.c takes off what the config rules out
 *   needs.c      how many pages a consumer needs
 *   claims.c     its claims, and their order
 *   weigh.c      the loop, and the limits that refuse a claim
 *   tally.c      the size of a pool, given the claims that are held
 *   allowance.c  the end of the list: pages that the kernel may make on demand
 *   grants.c     what is remembered for the next plan
 *
 * plan.c calls those and the rest. fit.c runs the same loop with no limits, to tell whose needs a pool of a
 * given size meets. The words and the numbered rules are in docs/architecture.md. */
#pragma once

#include "plan/spread.h"
#include "plan/verdict.h"

/* Growth for one caller, on the NUMA nodes that it is bound to. */
typedef struct {
    NodeSet nodes;
    uint64_t pages;
} BoundGrowth;

typedef struct {
    uint64_t target;
    bool resize;                /* it is to be set to `target` now */
    uint64_t lost;              /* what something else has taken out of it since our last write */
    uint64_t returning;         /* what the daemon will give back by itself; only in the daemon's status */
    LIST_OF(BoundGrowth) bound; /* the part of its growth that is not for all of the plan's `nodes` */
    Move move;                  /* unused pages above the baseline that `apply` puts on other nodes */
    uint64_t move_step;         /* how many of them to move at a time, now; 0 for none */
    /* Free surplus pages, left over because a server had its pages made on demand while the pool was growing
     * for it. They go back to the kernel now. */
    uint64_t doubled;
    Ledger ledger;
} PoolPlan;

typedef struct {
    Occasion occasion;   /* the intent's, less what the config and the moment rule out */
    NodeSet nodes;       /* where pools grow */
    uint64_t keep_bytes; /* of the available memory, which growth must leave */
    bool may_drop_caches;
    bool is_provisional;  /* time alone can change it, so it is worth making again */
    uint64_t return_usec; /* when the next idle pages are to go back; or 0 */
    PoolPlan pools[POOLS_MAX];
    Allowances allowances;
    uint64_t changed_usec, applied_usec; /* to be saved in the State's fields of the same names */
    KnobPlan knobs[KNOB_COUNT];
    gid_t clusters_group; /* of all clusters that want pages; 0 if there is none, or more than one */
    Verdicts verdicts; /* the consumers', in their order; then those of other records and new allocations */
    Reply *replies;    /* one for each request */
} Plan;

/* The plan points into `consumers` and `intent`. For PLAN and LOOK it is what APPLY would do. */
Plan plan_make(const Consumers *consumers, const Host *host, const State *state, const Intent *intent);
void plan_free(Plan *plan);

/* Whether anything is to be written to the kernel. */
bool plan_has_writes(const Plan *plan);

/* What to save before a plan's writes, so that a keeper that is killed half-way leaves a true account (rule
 * 8). `state` is the one that the plan was made with. The result has the old grants, and allows for any part
 * of those writes. */
State state_before_writes(const Plan *plan, const Host *host, const State *state);

/* What to save once nothing is left to write. */
State state_after_writes(const Plan *plan, const Host *host, const State *state);

/* A consumer's record, as it is to be saved once the plan is carried out. */
Record grants_record(const Verdict *verdict);

/* Whether a request by size fits its pool now. It can count on the available pages, less those that are
 * granted to a cluster or to another user's allocation and are not mapped yet. */
Fit fit_request(const Host *host, const State *state, const Request *request);
