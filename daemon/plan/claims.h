/* Who may have pages, and in what order: one list of claims. tally.c goes down the list, and holds each claim
 * that still fits. So a claim can only lose to those above it (rules 2, 3 and 12). */
#pragma once

#include "plan/verdict.h"

/* From the top of the list down. PROMISED and GROWTH share one place, in which priority decides first: a
 * higher priority's growth comes before a lower one's promise. */
typedef enum {
    TIER_FIXED,    /* pages that are in use, or are about to be again; never refused */
    TIER_PINNED,   /* grants that this occasion may not take away */
    TIER_PROMISED, /* needs that have been served before */
    TIER_GROWTH,   /* needs that are new, or have grown */
    TIER_SPARE,    /* the rest of old grants, then allocations by size, then parts of needs */
    TIER_DEMAND,   /* needs that get no pages in the pool, so that the kernel is to make them on demand */
} Tier;

/* A claim's `pages` is the total that its consumer is to hold in that pool, not an addition. A consumer whose
 * claims for 38 and for 99 pages are both held has 99. */
typedef struct {
    Tier tier;
    const Verdict *verdict;
    size_t pool;
    uint64_t pages;
    bool is_need;         /* it is for the next start, so the consumer is told why it was refused */
    bool accepts_fewer;   /* fewer pages will do */
    bool only_if_refused; /* it counts only if the consumer has a need, and that was refused */
    bool is_in_pool;      /* its pages are in the pool already */
    bool fits_baseline;   /* it would fit the pool that the host has without hugekeep */
} Claim;

typedef LIST_OF(Claim) Claims;

/* The whole list, in order. */
Claims claims_list(const Verdicts *verdicts, const Conditions *conditions);

/* These let a caller build and order a list of its own. claims_add() leaves out a claim of no pages. */
void claims_add(Claims *claims, Claim claim);
void claims_sort(Claims *claims);
void claims_free(Claims *claims);

/* Whether this occasion reviews the consumer's grant: cuts it down to what the consumer needs now, or takes
 * it back on a `release`. */
bool claims_is_reviewed(const Verdict *verdict, const Occasion *occasion);
