#include "plan/tally.h"

#include "plan/upgrade.h"

typedef struct {
    ReasonId id;           /* REASON_NONE if nothing is in the way */
    uint64_t excess_bytes; /* by how much the pools would be too large */
} Refusal;

/* A pool's bounds */

static ReasonId reason_of_stop(Stop stop)
{
    static const ReasonId reasons[] = {
        [STOP_NO_MEMORY] = REASON_KERNEL_SHORT,  [STOP_KEEP_AVAILABLE] = REASON_KEEP_AVAILABLE,
        [STOP_REFUSED] = REASON_KERNEL_SHORT,    [STOP_DEADLINE] = REASON_DEADLINE,
        [STOP_INTERRUPTED] = REASON_INTERRUPTED,
    };
    return reasons[stop];
}

/* The largest that a limit lets one pool be, if the other pools keep their sizes. */
static uint64_t largest_within(const Conditions *conditions, size_t p, uint64_t limit_bytes)
{
    const Pages *totals = &conditions->intent->limits.totals;
    uint64_t room_bytes = size_sub(limit_bytes, host_bytes_of(conditions->host, totals));

    return totals->in[p] + room_bytes / conditions->host->pools[p].page_bytes;
}

/* The pool's size before this pass, plus what others have just mapped through our allowance (`gained`). Say
 * that the pool had 100 pages, and another user has mapped 21 while the allowance was open. The pool then
 * goes to 121, so that the clusters still have their 100 (rule 5).
 *
 * Up to the allowance that was open when this pass began (`allowed`), that rise is not checked against the
 * available memory, since the limits left room for it when the allowance was opened. A rise beyond that, as
 * when a pass lowered the allowance and was then killed, has to fit the limits now. All of it has to fit
 * max_memory, which may have been lowered since. */
uint64_t tally_size_with_gain(const Conditions *conditions, size_t p)
{
    const Limits *limits = &conditions->intent->limits;
    const Ledger *ledger = &conditions->ledgers[p];
    uint64_t allowed =
        size_add(limits->sizes.in[p], size_sub(limits->overcommits.in[p], ledger->allowance.theirs));
    uint64_t most = MAX(allowed, largest_within(conditions, p, limits_lowest_bytes(limits)));

    most = MIN(most, largest_within(conditions, p, limits->max_memory_bytes));
    return MIN(limits->sizes.in[p] + ledger->gained, most);
}

static PoolBounds find_bounds(const Conditions *conditions, size_t p)
{
    const Intent *intent = conditions->intent;
    const Pool *pool = &conditions->host->pools[p];
    const Ledger *ledger = &conditions->ledgers[p];
    const PoolOutcome *outcome = &intent->outcome.pools[p];
    uint64_t size = pool_persistent(pool), in_use = pool_in_use(pool);
    uint64_t size_with_gain = tally_size_with_gain(conditions, p);
    uint64_t inherited = MAX(ledger->baseline, MIN(ledger->baseline + ledger->let_in, size_with_gain));
    PoolBounds bounds = {
        .others = ledger->accepted,
        .inherited = inherited,
        .size_with_gain = size_with_gain,
        /* A pool is never lowered into pages that are in use, nor below the size that it would have without
           hugekeep (rules 3 and 5). */
        .least = MAX(MIN(size, in_use), inherited),
        /* The least size once any claim is held. Pages in use beyond the pool's size are surplus, which the
         * kernel takes back from whoever frees pages next. So the pool grows to include them, or a server
         * that restarts would lose its pages. Surplus within the administrator's own overcommit (`theirs`) is
         * left out, since the kernel can make that again. */
        .least_if_held = size_sub(in_use, ledger->allowance.theirs),
        .cap = UINT64_MAX,
        .cap_reason = REASON_NOT_FOLLOWING,
        .costless_size = MAX(intent->limits.totals.in[p], size_with_gain),
    };

    if (intent->occasion->growth == GROW_NEVER)
        bounds.cap = size;
    if (intent->occasion->growth == GROW_SURPLUS)
        bounds.cap = MAX(pool->total, size_with_gain);
    if (outcome->growth != STOP_DONE) {
        bounds.cap = outcome->growth == STOP_REFUSED ? size : pool->total;
        bounds.cap_reason = reason_of_stop(outcome->growth);
    }
    if (intent_keeps_sizes(intent)) {
        bounds.cap = size;
        bounds.cap_reason = intent->occasion->only_observes ? REASON_NOT_FOLLOWING : REASON_INTERRUPTED;
    }
    if (intent_keeps_sizes(intent) || outcome->cannot_shrink)
        bounds.least = MAX(bounds.least, size);
    bounds.costless_size = MAX(bounds.costless_size, bounds.least);
    bounds.size_with_gain = MIN(bounds.size_with_gain, bounds.cap);
    return bounds;
}

static Tally tally_new(const Verdicts *verdicts, const Conditions *conditions)
{
    return (Tally){ conditions, verdicts, .shares = must(calloc(verdicts->count + 1, sizeof(Share))) };
}

Tally tally_for_plan(const Verdicts *verdicts, const Conditions *conditions)
{
    Tally tally = tally_new(verdicts, conditions);

    tally.has_limits = true;
    for (size_t p = 0; p < conditions->host->pool_count; p++)
        tally.bounds[p] = find_bounds(conditions, p);
    return tally;
}

Tally tally_for_sizes(const Verdicts *verdicts, const Conditions *conditions, const Pages *sizes)
{
    Tally tally = tally_new(verdicts, conditions);

    for (size_t p = 0; p < conditions->host->pool_count; p++)
        tally.bounds[p] = (PoolBounds){ .others = conditions->ledgers[p].others,
                                        .cap = sizes->in[p],
                                        .cap_reason = REASON_POOL_SHORT };
    return tally;
}

void tally_free(Tally *tally)
{
    free(tally->shares);
}

/* A pool's size */

static uint64_t claimed_beside(const Tally *tally, size_t p, uint64_t others)
{
    /* A [reserve] is there for others and allocations to use, so their pages come out of it first. With a
     * reserve of 100 pages, 30 of theirs add nothing to the pool, and 130 add 30. */
    uint64_t for_others = size_add(others, tally->held[CONSUMER_ALLOCATION].in[p]);

    return size_add(tally->held[CONSUMER_CLUSTER].in[p],
                    MAX(for_others, tally->held[CONSUMER_RESERVE].in[p]));
}

uint64_t tally_claimed(const Tally *tally, size_t p)
{
    return claimed_beside(tally, p, tally->bounds[p].others);
}

uint64_t tally_size(const Tally *tally, size_t p)
{
    const Intent *intent = tally->conditions->intent;
    const PoolBounds *bounds = &tally->bounds[p];
    uint64_t allocations = tally->held[CONSUMER_ALLOCATION].in[p];

    if (tally->has_limits && intent->occasion->adds_on_top)
        return size_add(intent->limits.totals.in[p], allocations);
    /* While no claim is held in this pool, it does not grow to include the surplus pages that others have
     * mapped. That is done only to protect a consumer, whose freed pages the kernel would take back in their
     * place. */
    if (!tally->held[CONSUMER_CLUSTER].in[p] && !tally->held[CONSUMER_RESERVE].in[p] && !allocations)
        return bounds->least;

    /* Until someone asks, the daemon does not replace pages that others have taken from the pool. But those
     * still count against shrinking it: with 100 pages, of which a stranger has 30, a cluster that now needs
     * 60 leaves it at 90, and not at 60. */
    uint64_t beside_all = claimed_beside(tally, p, tally->conditions->ledgers[p].others);
    uint64_t size = MAX(tally_claimed(tally, p), MIN(beside_all, bounds->size_with_gain));
    if (tally->on_top.in[p])
        size = MAX(size, size_add(bounds->inherited, tally->on_top.in[p]));
    return MAX(size, MAX(bounds->least, bounds->least_if_held));
}

/* How many surplus pages are still free once the pool is set to `size`. The kernel normally releases a free
 * surplus page, but on a NUMA host it can stay: the surplus is on one node, and the pages in use are on
 * another. Lowering the pool does not release it either, so its memory cannot serve another pool. The count
 * goes by the pool as it was before the pass, as the limits do. */
static uint64_t free_surplus_at(const Conditions *conditions, size_t p, uint64_t size)
{
    const Limits *limits = &conditions->intent->limits;
    uint64_t found = limits->sizes.in[p], surplus = limits->totals.in[p] - found;
    uint64_t kept = pool_total_at(&conditions->host->pools[p], size);

    return size_sub(MIN(kept, found) + surplus, kept);
}

static uint64_t free_surplus_bytes_at(const Conditions *conditions, const Pages *sizes)
{
    Pages pages = { 0 };

    for (size_t p = 0; p < conditions->host->pool_count; p++)
        pages.in[p] = free_surplus_at(conditions, p, sizes->in[p]);
    return host_bytes_of(conditions->host, &pages);
}

/* The size to set the pool to: what the held claims need, within the pool's cap and keep_available. The
 * claims can need more than keep_available permits, since those for mapped pages (FIXED) are held unchecked.
 * The keeper would stop such a growth at keep_available anyway. With a higher target, an allowance would be
 * lowered to make room for pages that never come. */
uint64_t tally_target(const Tally *tally, size_t p)
{
    const Host *host = tally->conditions->host;
    const Limits *limits = &tally->conditions->intent->limits;
    Pages others = { 0 };

    for (size_t other = 0; other < host->pool_count; other++) {
        uint64_t size = pool_total_at(&host->pools[other], tally_size(tally, other));
        if (other != p)
            others.in[other] = MIN(size_add(size, free_surplus_at(tally->conditions, other, size)),
                                   host->pools[other].total);
    }
    uint64_t most =
        size_sub(limits->available_bytes, host_bytes_of(host, &others)) / host->pools[p].page_bytes;
    most = MAX(most, MAX(host->pools[p].total, tally->bounds[p].size_with_gain));
    return MIN(MIN(tally_size(tally, p), tally->bounds[p].cap), most);
}

/* The memory that the pools take at those sizes. An allowance that the kernel will not let us withdraw counts
 * as taken. */
static uint64_t bytes_at(const Conditions *conditions, const Pages *sizes)
{
    Pages totals = { 0 };

    for (size_t p = 0; p < conditions->host->pool_count; p++) {
        const Pool *pool = &conditions->host->pools[p];
        totals.in[p] = pool_total_at(pool, sizes->in[p]);
        if (conditions->intent->outcome.pools[p].allowance_refused && conditions->ledgers[p].allowance.most)
            totals.in[p] = MAX(totals.in[p], size_add(sizes->in[p], pool->overcommit));
    }
    return host_bytes_of(conditions->host, &totals);
}

uint64_t tally_room_bytes(const Conditions *conditions, const Pages *sizes)
{
    return size_sub(limits_lowest_bytes(&conditions->intent->limits),
                    size_add(bytes_at(conditions, sizes), free_surplus_bytes_at(conditions, sizes)));
}

/* What is in a claim's way */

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
    effect.bytes_before = bytes_at(conditions, &sizes_before);
    effect.bytes = bytes_at(conditions, &sizes);
    effect.taken_bytes = size_add(effect.bytes, free_surplus_bytes_at(conditions, &sizes));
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

void tally_weigh(Tally *tally, const Claims *claims)
{
    FOR_EACH_IN(claim, *claims)
        if (claim->tier != TIER_DEMAND)
            weigh(tally, claim);
}

void tally_weigh_demand(Tally *tally, const Claims *claims)
{
    FOR_EACH(share, tally->shares, tally->verdicts->count)
        share->shortfall = REASON_NONE;
    FOR_EACH_IN(claim, *claims)
        if (claim->tier == TIER_DEMAND)
            weigh(tally, claim);
}
