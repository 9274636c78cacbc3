/* The claims that are held so far, and the size of each pool that follows from them. weigh.c adds to it. */
#pragma once

#include "plan/claims.h"

/* What the size of one pool depends on, beside the claims. With no other user of the pool and no hand-set
 * size, all but `cap` and `costless_size` are 0 or the pool's present size. */
typedef struct {
    uint64_t others; /* pages that others have mapped, and for which the pool is made larger */
    /* The baseline, plus the pages that others could map only because hugekeep made room for them, by an
     * allowance or an allocation. */
    uint64_t inherited;
    uint64_t
        size_with_gain; /* its size before this pass, and what others have just mapped of our allowance */
    uint64_t least;     /* its size if no claim is held */
    /* Its least size once any claim is held: the pages in use, less the administrator's own overcommit. The
     * kernel takes surplus pages back when they are freed, and a server that restarts would lose them. */
    uint64_t least_if_held;
    uint64_t cap; /* the most that it can have; UINT64_MAX where only the limits stop it */
    ReasonId cap_reason;
    uint64_t costless_size; /* up to this size it takes no more memory than before this pass */
} PoolBounds;

typedef struct {
    const Conditions *conditions;
    const Verdicts *verdicts;
    bool has_limits; /* else only the caps count, to tell what fits pools of a given size */
    PoolBounds bounds[POOLS_MAX];
    Pages held[CONSUMER_ALLOCATION + 1]; /* by ConsumerKind */
    Pages on_top;                        /* pages of allocations that go on top of the baseline */
    Share *shares;                       /* one for each verdict */
} Tally;

/* Both start with nothing held. tally_for_plan() lets the pools grow as far as the limits and the occasion
 * allow. tally_for_sizes() ignores the limits, and caps each pool at the given size. */
Tally tally_for_plan(const Verdicts *verdicts, const Conditions *conditions);
Tally tally_for_sizes(const Verdicts *verdicts, const Conditions *conditions, const Pages *sizes);
void tally_free(Tally *tally);

/* The pages of the held claims, and those that others have mapped. */
uint64_t tally_claimed(const Tally *tally, size_t p);

/* The size that the pool needs for the held claims. FIXED claims can take it past its cap. */
uint64_t tally_size(const Tally *tally, size_t p);

/* What the pool is to be set to. */
uint64_t tally_target(const Tally *tally, size_t p);

static inline Share *tally_share(const Tally *tally, const Verdict *verdict)
{
    return &tally->shares[verdict - tally->verdicts->items];
}

/* The pool's size before this pass, raised for what others have just mapped of our allowance. */
uint64_t tally_size_with_gain(const Conditions *conditions, size_t p);

/* The memory that the pools take at these sizes. An allowance that the kernel will not let us withdraw counts
 * as taken. */
uint64_t tally_bytes_at(const Conditions *conditions, const Pages *sizes);

/* The memory of the free surplus pages, which stay beside pools of these sizes until the kernel releases
 * them. */
uint64_t tally_free_surplus_bytes_at(const Conditions *conditions, const Pages *sizes);

/* The memory that the lowest limit leaves beside pools of these sizes. */
uint64_t tally_room_bytes(const Conditions *conditions, const Pages *sizes);

/* Whether this plan leaves every pool at the size that it has. */
static inline bool intent_keeps_sizes(const Intent *intent)
{
    const Occasion *occasion = intent->occasion;

    return occasion->is_urgent || intent->outcome.is_final ||
           (occasion->only_observes && occasion->growth == GROW_NEVER);
}
