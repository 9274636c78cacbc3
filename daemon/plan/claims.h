/* Who may have pages, and in what order: one list of claims. tally.c goes down the list, and holds each claim
 * that still fits. So a claim can only lose to those above it, and the order is all of rules 2, 3 and 12. */
#pragma once

#include "plan/verdict.h"

/* From the top of the list down. PROMISED and GROWTH come in pairs, one for each priority, highest first. */
typedef enum {
    TIER_FIXED,    /* pages that are in use, or are about to be again; never refused */
    TIER_PINNED,   /* grants that this occasion may not take away */
    TIER_PROMISED, /* needs that have been served before */
    TIER_GROWTH,   /* needs that are new, or have grown */
    TIER_SPARE,    /* the rest of old grants, then allocations by size, then parts of needs */
    TIER_DEMAND,   /* what the kernel may make during a start, on top of the pool */
} Tier;

/* It asks that its consumer hold that many pages in all, so one consumer's claims do not add up. */
typedef struct {
    Tier tier;
    const Verdict *verdict;
    size_t pool;
    uint64_t pages;
    bool is_need;         /* it is for the next start, so the consumer is told why it was refused */
    bool takes_part;      /* fewer pages will do */
    bool only_if_refused; /* it lapses if the consumer's need has been held */
    bool exists;          /* its pages are in the pool already */
    bool fits_baseline;   /* it would fit the pool that the host has without hugekeep */
} Claim;

typedef LIST_OF(Claim) Claims;

/* The whole list, in order. */
Claims claims_list(const Verdicts *verdicts, const Conditions *conditions);

/* For a list that is made elsewhere. A claim of no pages is left out. */
void claims_add(Claims *claims, Claim claim);
void claims_sort(Claims *claims);
void claims_free(Claims *claims);

/* Whether the occasion cuts its grant down to its need. */
bool claims_is_reviewed(const Verdict *verdict, const Occasion *occasion);
