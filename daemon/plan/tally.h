/* The one loop: it goes down a list of claims, and holds each whole or refuses it, naming what is in the way.
 * The pools' sizes follow from what is held. */
#pragma once

#include "plan/claims.h"

/* Of one pool. */
typedef struct {
    uint64_t others;         /* pages of others that its size makes up for */
    uint64_t inherited;      /* its baseline, with what hugekeep has let in */
    uint64_t size_with_gain; /* as it was found, with what others have just gained by our allowance */
    uint64_t least;          /* its size with no claims */
    uint64_t least_if_held;  /* and with any */
    uint64_t cap;            /* the most that it can have; UINT64_MAX where only the limits stop it */
    ReasonId cap_reason;
    uint64_t existing; /* up to this size it takes no more memory than it did */
} PoolBounds;

typedef struct {
    const Conditions *conditions;
    const Verdicts *verdicts;
    bool has_limits; /* else only the caps count, to tell what fits pools of a given size */
    PoolBounds bounds[POOLS_MAX];
    Pages held[CONSUMER_ALLOCATION + 1]; /* by ConsumerKind */
    Pages on_top;                        /* of the allocations, what must not use the baseline */
    Share *shares;                       /* one for each verdict */
} Tally;

/* Nothing is held yet. The first is for a plan, and the second for pools of the given sizes. */
Tally tally_for_plan(const Verdicts *verdicts, const Conditions *conditions);
Tally tally_for_sizes(const Verdicts *verdicts, const Conditions *conditions, const Pages *sizes);
void tally_free(Tally *tally);

/* Weighs the list's claims for the pools, and then those for the allowance. */
void tally_weigh(Tally *tally, const Claims *claims);
void tally_weigh_demand(Tally *tally, const Claims *claims);

/* What the held claims and the others come to. */
uint64_t tally_claimed(const Tally *tally, size_t p);

/* The size of the pool for that, which FIXED claims can take past its cap. */
uint64_t tally_size(const Tally *tally, size_t p);

/* What the pool is to be set to. */
static inline uint64_t tally_target(const Tally *tally, size_t p)
{
    return MIN(tally_size(tally, p), tally->bounds[p].cap);
}

static inline Share *tally_share(const Tally *tally, const Verdict *verdict)
{
    return &tally->shares[verdict - tally->verdicts->items];
}

/* The memory that the lowest limit leaves beside pools of these sizes. */
uint64_t tally_room_bytes(const Conditions *conditions, const Pages *sizes);

/* Whether this plan leaves every pool at the size that it has. */
static inline bool intent_keeps_sizes(const Intent *intent)
{
    return intent->occasion->is_urgent || intent->outcome.is_final;
}
