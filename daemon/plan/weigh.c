#include "plan/weigh.h"

#include "plan/upgrade.h"

/* What is in a claim's way */

typedef struct {
    ReasonId id;           /* REASON_NONE if nothing is in the way */
    uint64_t excess_bytes; /* by how much the pools would be too large */
} Refusal;

/* What holding one more claim would do. */
typedef struct {
    uint64_t bytes_before, bytes; /* of all pools */
    uint64_t taken_bytes;         /* `bytes` and the free surplus pages, which take memory until they go */
    uint64_t size;                /* of its own pool */
    bool grows;                   /* its own pool, beyond the pages that exist */
    bool any_grows;               /* any pool, for whichever claim */
    bool exceeds_grant;           /* the claim is for more than its consumer's last grant */
} Effect;

/* Which limit on memory refuses the claim, if any (rule 4). A claim that takes more memory must pass all
 * three. One whose pages are in the pool already takes none, so only max_memory can refuse it, and only if it
 * exceeds its consumer's last grant or this is a whole plan. So a lowered max_memory takes away existing
 * grants at the next `apply`, and not when the daemon plans by itself. */
static Refusal refusal_by_limits(const Intent *intent, const Claim *claim, const Effect *effect)
{
    const Limits *limits = &intent->limits;
    bool needs_memory = effect->any_grows || claim->tier == TIER_DEMAND;
    bool is_bound_by_max_memory =
        needs_memory || effect->exceeds_grant || occasion_is_whole_plan(intent->occasion);

    if (is_bound_by_max_memory && effect->bytes > limits->max_memory_bytes)
        return (Refusal){ REASON_MAX_MEMORY, effect->bytes - limits->max_memory_bytes };
    if (needs_memory && effect->taken_bytes > limits->available_bytes)
        return (Refusal){ REASON_KEEP_AVAILABLE, effect->taken_bytes - limits->available_bytes };
    if (needs_memory && effect->taken_bytes > limits->commit_bytes)
        return (Refusal){ REASON_COMMIT_LIMIT, effect->taken_bytes - limits->commit_bytes };
    return (Refusal){ 0 };
}

/* Why the daemon does not grow a pool for this claim until someone asks for it (rule 7); or REASON_NONE. */
static ReasonId refusal_unattended(const Intent *intent, const Claim *claim, const Effect *effect)
{
    const Verdict *verdict = claim->verdict;
    bool is_optional = effect->exceeds_grant || claim->tier == TIER_SPARE;
    bool was_refused = verdict->record.shortfall == REASON_KERNEL_SHORT && verdict_has_same_need(verdict);

    /* The kernel has already failed to supply this need. Each try compacts memory and may drop the page
     * cache, so only a daemon that has just started tries again. */
    if (effect->exceeds_grant && effect->grows && was_refused && !intent->occasion->is_daemon_start)
        return REASON_KERNEL_SHORT;
    /* A server on small pages has its segment in ordinary memory. Pages for its next start would take that
     * much again until it restarts. */
    if (effect->grows && verdict_is_on_small_pages(verdict))
        return REASON_HELD_BACK_WHILE_RUNNING;
    if (is_optional && effect->any_grows && effect->taken_bytes > intent->limits.unattended_bytes)
        return REASON_HELD_BACK_FOR_MEMORY;
    return REASON_NONE;
}

static Effect find_effect(const Tally *before, const Tally *after, const Claim *claim)
{
    const Conditions *conditions = before->conditions;
    Pages sizes_before = { 0 }, sizes = { 0 };
    Effect effect = { .exceeds_grant = claim->pages > claim->verdict->record.grant.in[claim->pool] };

    for (size_t p = 0; p < conditions->host->pool_count; p++) {
        sizes_before.in[p] = tally_size(before, p);
        sizes.in[p] = tally_size(after, p);
        effect.any_grows |= sizes.in[p] > after->bounds[p].costless_size;
    }
    effect.size = sizes.in[claim->pool];
    effect.grows = effect.size > after->bounds[claim->pool].costless_size;
    effect.bytes_before = tally_bytes_at(conditions, &sizes_before);
    effect.bytes = tally_bytes_at(conditions, &sizes);
    effect.taken_bytes = size_add(effect.bytes, tally_free_surplus_bytes_at(conditions, &sizes));
    return effect;
}

static Refusal find_refusal(const Tally *before, const Tally *after, const Claim *claim)
{
    const Intent *intent = before->conditions->intent;
    const PoolBounds *bounds = &before->bounds[claim->pool];
    const Pool *pool = &before->conditions->host->pools[claim->pool];
    Effect effect = find_effect(before, after, claim);
    Refusal refusal = { 0 };

    if (claim->tier == TIER_FIXED || effect.size == tally_size(before, claim->pool))
        return refusal;
    if (before->has_limits && (effect.bytes > effect.bytes_before || effect.bytes == UINT64_MAX))
        refusal = refusal_by_limits(intent, claim, &effect);
    /* A DEMAND claim raises only the allowance. So the checks below, which are about growing the pool, do not
     * apply to it. */
    if (refusal.id != REASON_NONE || claim->tier == TIER_DEMAND)
        return refusal;

    if (effect.size > bounds->cap)
        return (Refusal){ bounds->cap_reason, size_mul(effect.size - bounds->cap, pool->page_bytes) };
    if (before->has_limits && intent->occasion->growth != GROW_FREELY)
        refusal = (Refusal){ refusal_unattended(intent, claim, &effect), effect.bytes - effect.bytes_before };
    return refusal;
}

/* The loop */

static Refusal try_to_hold(Tally *tally, const Claim *claim)
{
    uint64_t *held = &tally_share(tally, claim->verdict)->held.in[claim->pool];
    Tally with_it = *tally;
    uint64_t *sum = &with_it.held[verdict_kind(claim->verdict)].in[claim->pool];

    if (claim->pages <= *held)
        return (Refusal){ 0 };
    *sum = size_add(*sum, claim->pages - *held);
    /* Say that the baseline is 100 pages, set for some other program, and an allocation asks for 150. Without
     * hugekeep the allocation would fail, and leave the 100 free for that program. So all 150 go on top of
     * the baseline, which makes 250 (rule 9). */
    if (verdict_kind(claim->verdict) == CONSUMER_ALLOCATION && !claim->fits_baseline && tally->has_limits) {
        uint64_t counted = *held > tally->conditions->ledgers[claim->pool].baseline ? *held : 0;
        with_it.on_top.in[claim->pool] = size_add(tally->on_top.in[claim->pool], claim->pages - counted);
    }
    Refusal refusal = find_refusal(tally, &with_it, claim);
    if (refusal.id != REASON_NONE)
        return refusal;

    *tally = with_it;
    *held = claim->pages;
    /* A FIXED claim, which is for pages in use, is held whatever the limits say, even if another tool has
     * lowered the pool and it must grow back. Raising `costless_size` makes the later claims treat those
     * pages as existing already. Otherwise that growth could get a grant in another pool refused. */
    if (claim->tier == TIER_FIXED)
        tally->bounds[claim->pool].costless_size =
            MAX(tally->bounds[claim->pool].costless_size, tally_size(tally, claim->pool));
    return refusal;
}

/* Holds as much of a claim as fits. Each try drops the pages that the last refusal found too many. */
static void hold_part(Tally *tally, Claim claim, Refusal refusal)
{
    uint64_t page_bytes = tally->conditions->host->pools[claim.pool].page_bytes;

    while (refusal.id != REASON_NONE) {
        claim.pages = size_sub(claim.pages, MAX(pages_for(refusal.excess_bytes, page_bytes), 1));
        refusal = try_to_hold(tally, &claim);
    }
}

/* For a refused claim to a grant that this occasion may not take away (TIER_PINNED). Say that another tool
 * has lowered the pool from 100 pages to 60, and it may not grow back. A cluster with a grant of 100 then
 * keeps 60, less what others and the earlier claims take. */
static void hold_what_exists(Tally *tally, Claim claim)
{
    const PoolBounds *bounds = &tally->bounds[claim.pool];
    uint64_t left = size_sub(MIN(bounds->costless_size, bounds->cap), tally_claimed(tally, claim.pool));

    claim.pages = MIN(claim.pages, tally_share(tally, claim.verdict)->held.in[claim.pool] + left);
    try_to_hold(tally, &claim);
}

/* `claim` is a cluster's refused claim for pages on demand, and `other` is the other cluster of its upgrade.
 * pg_upgrade runs the two in turn, so the claim is tried again for only what it needs beyond the pages of
 * `other`. Say that 239 pages are held for the old cluster and the new one needs 240: one page is allowed on
 * demand.
 *
 * That page is allowed even while the old cluster is in service, since pg_upgrade may start the new one
 * within a second of the old one's stop. The exception is a pool that has 239 more pages free, say a third
 * cluster's: the new cluster could then start beside the old one, and take those from the third.
 *
 * Returns whether the need counts as met, which it does not while `other` is in service. */
static bool hold_in_turn(Tally *tally, Claim claim, const Verdict *other)
{
    const Consumer *consumer = other->consumer;
    uint64_t shared = tally_share(tally, other)->held.in[claim.pool];
    bool is_in_service = consumer->usage.pid && !consumer->may_be_upgraded && !consumer->is_new;

    if (is_in_service && pool_available(&tally->conditions->host->pools[claim.pool]) >= shared)
        return false;
    claim.pages = size_sub(claim.pages, shared);
    return try_to_hold(tally, &claim).id == REASON_NONE && !is_in_service;
}

static bool hold_for_upgrade(Tally *tally, const Claim *claim)
{
    bool is_met = false;

    FOR_EACH_IN(other, *tally->verdicts)
        if (upgrade_may_use_pages_of(claim->verdict, other))
            is_met |= hold_in_turn(tally, *claim, other);
    return is_met;
}

static void weigh(Tally *tally, const Claim *claim)
{
    const Verdict *verdict = claim->verdict;
    Share *share = tally_share(tally, verdict);
    uint64_t page_bytes = tally->conditions->host->pools[claim->pool].page_bytes;

    if (claim->only_if_refused && share->shortfall == REASON_NONE)
        return;
    Refusal refusal = try_to_hold(tally, claim);
    if (refusal.id == REASON_NONE || (claim->tier == TIER_DEMAND && hold_for_upgrade(tally, claim)))
        return;

    if (claim->accepts_fewer) {
        hold_part(tally, *claim, refusal);
    } else if (claim->tier == TIER_PINNED) {
        hold_what_exists(tally, *claim);
    } else if (claim->is_need) {
        share->shortfall = refusal.id;
        share->room_bytes = size_sub(size_mul(claim->pages, page_bytes), refusal.excess_bytes);
    }
}

void weigh_for_pools(Tally *tally, const Claims *claims)
{
    FOR_EACH_IN(claim, *claims)
        if (claim->tier != TIER_DEMAND)
            weigh(tally, claim);
}

void weigh_for_allowance(Tally *tally, const Claims *claims)
{
    FOR_EACH(share, tally->shares, tally->verdicts->count)
        share->shortfall = REASON_NONE;
    FOR_EACH_IN(claim, *claims)
        if (claim->tier == TIER_DEMAND)
            weigh(tally, claim);
}
