#include "plan/tally.h"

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

uint64_t tally_bytes_at(const Conditions *conditions, const Pages *sizes)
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

uint64_t tally_free_surplus_bytes_at(const Conditions *conditions, const Pages *sizes)
{
    Pages surplus = { 0 };

    for (size_t p = 0; p < conditions->host->pool_count; p++)
        surplus.in[p] = free_surplus_at(conditions, p, sizes->in[p]);
    return host_bytes_of(conditions->host, &surplus);
}

uint64_t tally_room_bytes(const Conditions *conditions, const Pages *sizes)
{
    return size_sub(
        limits_lowest_bytes(&conditions->intent->limits),
        size_add(tally_bytes_at(conditions, sizes), tally_free_surplus_bytes_at(conditions, sizes)));
}
