#include "plan/limits.h"

static const ReasonId HARD_LIMITS[] = { REASON_MAX_MEMORY, REASON_KEEP_AVAILABLE, REASON_COMMIT_LIMIT };

/* What raising the targets for one demand would do to the pools. */
typedef struct {
    uint64_t bytes_before, bytes_after;
    bool any_grows;       /* beyond its present size, for whichever demand */
    bool grows_for_it;    /* the same, in a pool that this demand raises */
    bool takes_new_pages; /* or uses what this occasion has added already */
    Stop stop;            /* why such a pool has stopped growing */
} Raise;

static AllowanceLedger find_allowance(AllowanceLedger ledger, const Pool *pool, const PoolOutcome *outcome,
                                      Occasion occasion)
{
    if (pool->overcommit < size_add(ledger.theirs, ledger.least) ||
        pool->overcommit > size_add(ledger.theirs, ledger.most))
        ledger.theirs = pool->overcommit;
    ledger.least = ledger.most = pool->overcommit - ledger.theirs;
    ledger.is_refused = outcome->allowance_refused || (ledger.is_refused && occasion != OCCASION_START);
    return ledger;
}

/* Unasked, what others have taken is not replaced, and what they took of the allowance stays surplus. */
static void decide_what_is_kept(Conditions *conditions, size_t p)
{
    const Pool *pool = &conditions->host->pools[p];
    const Ledger *ledger = &conditions->ledgers[p];
    const PoolOutcome *outcome = &conditions->outcome.pools[p];
    uint64_t size_found = outcome->grew_beside_allowance ? outcome->size_before : pool_persistent(pool);
    Mandate mandate = conditions->mandate;
    bool may_stay_allowed = mandate.allowance == ALLOWANCE_OPEN || mandate.allowance == ALLOWANCE_CLOSE;
    bool leaves_surplus = mandate.growth != GROW_FREELY && may_stay_allowed && conditions->had_allowance[p] &&
                          !ledger->allowance.is_refused;

    conditions->others_kept.in[p] = conditions->others.in[p];
    if (mandate.growth == GROW_GENTLY || leaves_surplus)
        conditions->others_kept.in[p] = ledger->neighbours;
    conditions->in_use_kept.in[p] = pool_in_use(pool);
    if (leaves_surplus)
        conditions->in_use_kept.in[p] = MIN(pool_in_use(pool), size_found);
}

Conditions conditions_make(const Host *host, const Intent *intent, Mandate mandate, const Ledger *ledgers,
                           const Pages *others)
{
    Conditions conditions = { host, &intent->policy, mandate, intent->outcome, .others = *others };

    for (size_t p = 0; p < host->pool_count; p++) {
        Ledger ledger = ledgers[p];
        uint64_t pages = pool_persistent(&host->pools[p]);

        /* Whoever raised the pool behind our back wants that size, so all of it is theirs. */
        if (pages > ledger.ceiling || pages < ledger.baseline)
            ledger.baseline = pages;
        if (mandate.reviews_all && intent->policy.adopt)
            ledger.baseline = 0;
        /* Replacing what others take, unasked, would let any user grow the pool without end. */
        bool replaces = mandate.growth == GROW_FREELY || !ledger.known;
        ledger.neighbours = replaces ? others->in[p] : MIN(ledger.neighbours, others->in[p]);
        ledger.ceiling = pages;
        ledger.known = true;
        conditions.had_allowance[p] = ledger.allowance.most > 0;
        ledger.allowance =
            find_allowance(ledger.allowance, &host->pools[p], &intent->outcome.pools[p], intent->occasion);
        conditions.ledgers[p] = ledger;
        decide_what_is_kept(&conditions, p);
    }
    return conditions;
}

Pages limits_targets(const Conditions *conditions, const Tally *tally)
{
    Pages targets = { 0 };

    for (size_t p = 0; p < conditions->host->pool_count; p++) {
        const Pool *pool = &conditions->host->pools[p];
        const Ledger *ledger = &conditions->ledgers[p];
        uint64_t clusters = tally->of[CONSUMER_CLUSTER].in[p], reserves = tally->of[CONSUMER_RESERVE].in[p];
        uint64_t allocations = tally->of[CONSUMER_ALLOCATION].in[p];
        uint64_t others = conditions->others_kept.in[p];

        /* A reserve is there for others to use, so what they use or ask for counts against it first. */
        uint64_t wanted = size_add(clusters, MAX(size_add(others, allocations), reserves));
        wanted = MAX(wanted, conditions->in_use_kept.in[p]);
        /* Surplus pages are others' own affair until a grant of ours shares the pool with them. */
        if (!clusters && !reserves && !allocations)
            wanted = MIN(wanted, pool_persistent(pool));
        uint64_t least =
            conditions->outcome.pools[p].cannot_shrink ? pool_persistent(pool) : ledger->baseline;
        targets.in[p] = MAX(wanted, least);
    }
    return targets;
}

static uint64_t present_bytes(const Host *host)
{
    uint64_t bytes = 0;

    FOR_EACH(pool, host->pools, host->pool_count)
        bytes = size_add(bytes, size_mul(pool->total, pool->page_bytes));
    return bytes;
}

/* Under vm.overcommit_memory = 2, each byte of a pool takes commit_percent of a byte off CommitLimit. */
static uint64_t allowed_by_commit_limit(const Host *host, uint64_t keep_bytes)
{
    if (!host->strict_overcommit || !host->commit_percent)
        return UINT64_MAX;

    uint64_t limit_bytes = size_mul(host->commit_limit_bytes / host->commit_percent, 100);
    uint64_t taken_bytes = size_mul(size_add(host->committed_bytes, keep_bytes) / host->commit_percent, 100);
    return size_sub(size_add(present_bytes(host), limit_bytes), taken_bytes);
}

static uint64_t allowed_in_all_by(const Conditions *conditions, ReasonId limit)
{
    const Host *host = conditions->host;
    uint64_t keep_bytes = amount_bytes(conditions->policy->keep_available, host->memory_bytes);
    uint64_t reach_bytes = size_add(present_bytes(host), host->available_bytes);

    switch (limit) {
    case REASON_MAX_MEMORY:
        return amount_bytes(conditions->policy->max_memory, host->memory_bytes);
    case REASON_KEEP_AVAILABLE:
        return size_sub(reach_bytes, keep_bytes);
    case REASON_COMMIT_LIMIT:
        return allowed_by_commit_limit(host, keep_bytes);
    default: /* REASON_HELD_BACK_FOR_MEMORY */
        return size_sub(reach_bytes, host->memory_bytes / 4);
    }
}

/* The size of all pools together that a limit allows, beside any allowance that could not be withdrawn. */
static uint64_t allowed_by(const Conditions *conditions, ReasonId limit)
{
    uint64_t bytes = allowed_in_all_by(conditions, limit);

    for (size_t p = 0; p < conditions->host->pool_count; p++) {
        const Pool *pool = &conditions->host->pools[p];
        if (conditions->outcome.pools[p].allowance_refused && conditions->ledgers[p].allowance.most)
            bytes = size_sub(bytes, size_mul(size_sub(pool->overcommit, pool->surplus), pool->page_bytes));
    }
    return bytes;
}

uint64_t limits_allowed_bytes(const Conditions *conditions)
{
    uint64_t bytes = UINT64_MAX;

    FOR_EACH(limit, HARD_LIMITS, ARRAY_SIZE(HARD_LIMITS))
        bytes = MIN(bytes, allowed_by(conditions, *limit));
    return bytes;
}

uint64_t limits_room_bytes(const Conditions *conditions)
{
    return size_sub(limits_allowed_bytes(conditions), present_bytes(conditions->host));
}

ReasonId reason_of_stop(Stop stop)
{
    static const ReasonId reasons[] = {
        [STOP_DONE] = REASON_NONE,
        [STOP_NO_MEMORY] = REASON_KERNEL_SHORT,
        [STOP_KEEP_AVAILABLE] = REASON_KEEP_AVAILABLE,
        [STOP_REFUSED] = REASON_KERNEL_SHORT,
        [STOP_DEADLINE] = REASON_DEADLINE,
        [STOP_INTERRUPTED] = REASON_INTERRUPTED,
    };
    return reasons[stop];
}

static Raise measure_raise(const Conditions *conditions, const Pages *before, const Pages *after)
{
    Raise raise = { 0 };

    for (size_t p = 0; p < conditions->host->pool_count; p++) {
        const Pool *pool = &conditions->host->pools[p];
        const PoolOutcome *outcome = &conditions->outcome.pools[p];
        uint64_t from = pool_total_at(pool, before->in[p]), to = pool_total_at(pool, after->in[p]);

        raise.bytes_before = size_add(raise.bytes_before, size_mul(from, pool->page_bytes));
        raise.bytes_after = size_add(raise.bytes_after, size_mul(to, pool->page_bytes));
        raise.any_grows |= to > pool->total;
        if (to == from)
            continue;
        raise.grows_for_it |= to > pool->total;
        raise.takes_new_pages |= to > size_sub(pool->total, outcome->added);
        if (to > pool->total && outcome->growth != STOP_DONE)
            raise.stop = outcome->growth;
    }
    return raise;
}

/* Rule 7: what the daemon does not do when no one has asked. */
static ReasonId unattended_obstacle(const Conditions *conditions, const Demand *demand, bool is_new,
                                    const Raise *raise)
{
    bool may_grow = conditions->mandate.growth == GROW_GENTLY;

    /* Each try compacts memory, and may drop the page cache. */
    if (is_new && raise->grows_for_it && demand->was_refused)
        return REASON_KERNEL_SHORT;
    if (is_new && raise->grows_for_it && !may_grow)
        return REASON_NOT_FOLLOWING;
    /* Not even to repair its grant, since its memory would be taken twice. */
    if (raise->takes_new_pages && demand->on_small_pages)
        return REASON_HELD_BACK_WHILE_RUNNING;
    /* Pages that are there count too: another pool's growth may have relied on their going back. */
    if (is_new && raise->any_grows && may_grow &&
        raise->bytes_after > allowed_by(conditions, REASON_HELD_BACK_FOR_MEMORY))
        return REASON_HELD_BACK_FOR_MEMORY;
    return REASON_NONE;
}

Obstacle limits_obstacle(const Conditions *conditions, const Demand *demand, bool is_new, const Pages *before,
                         const Pages *after)
{
    Raise raise = measure_raise(conditions, before, after);

    if (raise.bytes_after == raise.bytes_before && raise.bytes_after != UINT64_MAX)
        return (Obstacle){ 0 };

    FOR_EACH(limit, HARD_LIMITS, ARRAY_SIZE(HARD_LIMITS)) {
        /* Pages that are there serve however little memory is left. Only max_memory takes them away, and it
         * takes a grant only when the whole plan is asked for. */
        bool binds =
            raise.any_grows || (*limit == REASON_MAX_MEMORY && (is_new || conditions->mandate.reviews_all));
        uint64_t excess_bytes = size_sub(raise.bytes_after, allowed_by(conditions, *limit));
        if (binds && excess_bytes)
            return (Obstacle){ *limit, excess_bytes };
    }

    Obstacle obstacle = { reason_of_stop(raise.stop),
                          size_sub(raise.bytes_after, present_bytes(conditions->host)) };
    if (obstacle.id == REASON_NONE && conditions->mandate.growth != GROW_FREELY)
        obstacle.id = unattended_obstacle(conditions, demand, is_new, &raise);
    return obstacle;
}
