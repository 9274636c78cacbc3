/* The steps of plan_make(), in its order. Only plan/ includes this. */
#pragma once

#include "plan/upgrade.h"
#include "plan/weigh.h"

/* recall.c */

/* A verdict for each consumer, in their order, and then one for each record that is no consumer's. */
Verdicts recall_consumers(const Consumers *consumers, const Host *host, const State *state,
                          const Intent *intent);

/* needs.c */

/* Fills in what the consumer needs and has mapped, and whether it is to be served: the verdict's fields from
 * `pool` to `skipped`. */
void needs_assess(Verdict *verdict, const Consumers *consumers, const Host *host, const Occasion *occasion);

/* Why nothing can be had on pages of that size. */
Reason needs_no_such_pool(const Host *host, uint64_t page_bytes, ConsumerKind kind);

/* ledger.c */

/* What has happened in a pool since its ledger was saved. */
typedef struct {
    uint64_t others;    /* in use now by anything but the consumers */
    uint64_t allocated; /* by allocations that have ended, and whose pages may be among those */
    uint64_t let_in;    /* of `allocated`, by those that were too large for the baseline */
    uint64_t reserved;  /* what the reserves hold for others */
} OthersUse;

/* Brings the ledger of pool `p` up to date. */
Ledger ledger_update(Ledger ledger, const Host *host, size_t p, OthersUse use, const Intent *intent);

/* allocations.c */

#define ALLOCATIONS_A_USER_MAX 32

/* Removes the allocations that have been mapped, have run out, or are given back. Pages that were mapped
 * count from then on among those of others, which go back once they are unused; so each allocation is added
 * to its pool's `use`. `ledgers` are the remembered ones. */
void allocations_end(Verdicts *verdicts, const Consumers *consumers, const Host *host, const Intent *intent,
                     const Ledger *ledgers, OthersUse *use);

/* Adds a verdict for a request by size. It adds none, and still returns 0, if the kernel has no such pool or
 * the caller's cgroup has no room for the pages. -EBUSY if the caller's user has too many allocations. */
int allocations_add(Verdicts *verdicts, const Consumers *consumers, const Host *host, const Request *request);

/* fit.c */

/* What one consumer can count on. */
typedef struct {
    Pages held;         /* its grant as far as the pools hold it, or its whole need */
    uint64_t usable;    /* pages for its next start, with those that its restart frees */
    uint64_t unclaimed; /* available pages that are its own or no one's */
    bool covered;       /* `usable` is enough for its need */
} Cover;

/* What fit_cover() is to assume: the pools' sizes, the grants, and whose needs count. */
typedef struct {
    Pages sizes;
    const Share *shares; /* the grants, one for each verdict; NULL for the verdicts' own */
    bool counts_dormant; /* clusters that do not start at boot have their needs too */
} CoverQuery;

/* A grant is only bookkeeping, since anyone can map a pool's free pages. This finds whose needs the pools can
 * really meet, all at once. One Cover for each verdict, to be freed. */
Cover *fit_cover(const Verdicts *verdicts, const Conditions *conditions, CoverQuery query);

/* An allocation, and what binds the process that makes it. */
typedef struct {
    size_t pool;
    uint64_t pages;
    uint64_t own_pages; /* mapped now, and freed before it allocates */
    Cover cover;
    const CgroupLimit *cgroup; /* or NULL */
    NodeSet nodes;             /* 0: all */
} Attempt;

Fit fit_attempt(const Host *host, const Attempt *attempt);

/* The pages that the attempt could have on the NUMA nodes that it may use. */
uint64_t fit_usable_on_nodes(const Pool *pool, const Attempt *attempt);

/* Whether the attempt can use pages on demand at all: its pool allows some, and it is not bound to only some
 * NUMA nodes. */
bool fit_may_use_demand(const Host *host, const Attempt *attempt);

/* forecast.c */

/* What the cluster's next start would come to. `attempt` describes that start, and `fit` says whether it fits
 * the pool. For a cluster that would use no pool, both are zero. */
NextStart forecast_next_start(const Host *host, const Verdict *verdict, const Attempt *attempt,
                              const Fit *fit);

/* allowance.c */

/* Decides each pool's allowance. `tally` must have weighed every claim, the DEMAND ones too. `sizes` are the
 * largest that the pools will have in this plan, and `lost` is what something else has just taken out of
 * them. `has_unseen_change`: the clusters' files have changed since they were looked at. */
Allowances allowances_plan(const Tally *tally, const Consumers *consumers, const Pages *sizes,
                           const Pages *lost, bool has_unseen_change);

/* knobs.c */

/* The one group of the clusters that want pages; 0 if there is none, or more than one. */
gid_t knobs_clusters_group(const Verdicts *verdicts);

KnobPlan knobs_plan(Knob knob, const Host *host, KnobHistory history, const Intent *intent,
                    gid_t clusters_group);

/* grants.c */

/* Fills in the verdicts' `grant` and `promised`, from their shares. */
void grants_update(Verdicts *verdicts, const Occasion *occasion);

/* Finds a cluster that may have taken the pages of `victim`: one that has mapped more than its own promise in
 * the same pool. The kernel keeps no one from a neighbour's free pages. NULL if there is none, or if `victim`
 * has itself outgrown its promise. */
const Verdict *grants_find_taker(const Verdicts *verdicts, const Verdict *victim);

/* Notes which of a cluster's pages are idle, and takes them off its grant after `return_after` (rule 7).
 * Returns when that will be; 0 if it waits for nothing. */
uint64_t grants_return_idle(const Verdicts *verdicts, Verdict *verdict, const Consumers *consumers,
                            const Host *host, const Policy *policy);

/* answers.c, explain.c */

/* Fills in each verdict's `now`, `reason` and `taker`, and the replies to the requests that are not
 * refused. */
void answers_fill(Verdicts *verdicts, Reply *replies, const Consumers *consumers,
                  const Conditions *conditions);

/* Why the verdict got only that share, in words. Its neighbours' shares are those of the plan. */
Reason explain_shortfall(const Conditions *conditions, const Verdicts *verdicts, const Verdict *verdict,
                         const Share *share);

/* A clause to follow a cause, if a neighbour has mapped the verdict's pages; else "". */
Message explain_taker(const Verdict *verdict);
