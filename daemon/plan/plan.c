#include "plan/plan.h"

const char *const SHORTFALL_IDS[] = { "none",
                                      "max-memory",
                                      "keep-available",
                                      "commit-limit",
                                      "kernel-short",
                                      "held-back-for-memory",
                                      "held-back-while-running",
                                      "pages-taken",
                                      "not-following",
                                      NULL };

/* What has been admitted so far. */
typedef struct {
    Pages of_kind[DEMAND_LOAN + 1];
} Tally;

static bool is_unattended(PlanMode mode)
{
    return mode != PLAN_FULL && mode != PLAN_RESERVE;
}

static bool may_grow(PlanMode mode)
{
    return mode != PLAN_PROTECT && mode != PLAN_WATCH;
}

static uint64_t bytes_of(const Host *host, const Pages *pages)
{
    uint64_t bytes = 0;
    for (size_t p = 0; p < host->pool_count; p++)
        bytes = size_add(bytes, size_mul(pages->in[p], host->pools[p].page_bytes));
    return bytes;
}

/* The pools' sizes once they are set to `target`: surplus pages stay for as long as they are used. */
static Pages totals_at(const Host *host, const Pages *target)
{
    Pages totals = { 0 };

    for (size_t p = 0; p < host->pool_count; p++) {
        const Pool *pool = &host->pools[p];
        totals.in[p] = MAX(target->in[p], MIN(target->in[p], pool_persistent(pool)) + pool->surplus);
    }
    return totals;
}

static uint64_t present_bytes_of(const Host *host)
{
    uint64_t bytes = 0;
    FOR_EACH(pool, host->pools, host->pool_count)
        bytes = size_add(bytes, size_mul(pool->total, pool->page_bytes));
    return bytes;
}

/* The size of all pools together that a limit allows. */
static uint64_t allowed_by(const Plan *plan, Shortfall limit)
{
    const Host *host = plan->host;
    uint64_t present_bytes = present_bytes_of(host);
    uint64_t keep_bytes = amount_bytes(plan->policy->keep_available, host->memory_bytes);
    uint64_t reach_bytes = size_add(present_bytes, host->available_bytes);

    switch (limit) {
    case SHORT_MAX_MEMORY:
        return amount_bytes(plan->policy->max_memory, host->memory_bytes);
    case SHORT_KEEP_AVAILABLE:
        return size_sub(reach_bytes, keep_bytes);
    case SHORT_COMMIT_LIMIT:
        if (!host->strict_overcommit || !host->commit_percent)
            return UINT64_MAX;
        return size_sub(
            size_add(present_bytes, size_mul(host->commit_limit_bytes / host->commit_percent, 100)),
            size_mul(size_add(host->committed_bytes, keep_bytes) / host->commit_percent, 100));
    case SHORT_HEADROOM:
        return size_sub(reach_bytes, host->memory_bytes / 4);
    default:
        return present_bytes;
    }
}

uint64_t plan_room_bytes(const Plan *plan)
{
    uint64_t bytes = UINT64_MAX;

    for (Shortfall limit = SHORT_MAX_MEMORY; limit <= SHORT_COMMIT_LIMIT; limit++)
        bytes = MIN(bytes, allowed_by(plan, limit));
    return size_sub(bytes, present_bytes_of(plan->host));
}

static Pages targets_for(const Plan *plan, const Tally *tally)
{
    Pages target = { 0 };

    for (size_t p = 0; p < plan->host->pool_count; p++) {
        const Pool *pool = &plan->host->pools[p];
        uint64_t clusters = tally->of_kind[DEMAND_CLUSTER].in[p];
        uint64_t reserves = tally->of_kind[DEMAND_RESERVE].in[p];
        uint64_t loans = tally->of_kind[DEMAND_LOAN].in[p];
        uint64_t neighbours = plan->mode == PLAN_GENTLE ? plan->ledgers[p].neighbours : plan->others.in[p];
        uint64_t wanted = size_add(clusters, MAX(size_add(neighbours, loans), reserves));

        wanted = MAX(wanted, pool_in_use(pool));
        /* Surplus pages are others' own affair until a grant of ours shares the pool with them. */
        if (!clusters && !reserves && !loans)
            wanted = MIN(wanted, pool_persistent(pool));
        target.in[p] = MAX(wanted, plan->floored[p] ? pool_persistent(pool) : plan->ledgers[p].baseline);
    }
    return target;
}

/* What forbids taking the pools' totals from `before` to `after`. */
static Shortfall limit_in_the_way(const Plan *plan, const Demand *demand, bool is_new, const Pages *before,
                                  const Pages *after)
{
    const Host *host = plan->host;
    uint64_t after_bytes = bytes_of(host, after);
    bool any_grows = false, grows_for_it = false, takes_new_pages = false, is_capped = false;

    if (after_bytes == bytes_of(host, before) && after_bytes != UINT64_MAX)
        return SHORT_NONE;
    for (size_t p = 0; p < host->pool_count; p++) {
        uint64_t total = host->pools[p].total;
        any_grows |= after->in[p] > total;
        if (after->in[p] == before->in[p])
            continue;
        grows_for_it |= after->in[p] > total;
        is_capped |= after->in[p] > total && plan->capped[p];
        takes_new_pages |= after->in[p] > size_sub(total, plan->gained.in[p]);
    }

    /* Not even to repair its grant, since its memory would be taken twice. */
    bool must_wait = takes_new_pages && demand->on_small_pages && is_unattended(plan->mode);
    /* A lowered max_memory takes no grant away until the whole plan is asked for. */
    if (!is_new && plan->mode != PLAN_FULL && !any_grows && !must_wait)
        return SHORT_NONE;
    for (Shortfall limit = SHORT_MAX_MEMORY; limit <= SHORT_COMMIT_LIMIT; limit++)
        if (after_bytes > allowed_by(plan, limit) && (any_grows || limit == SHORT_MAX_MEMORY))
            return limit;
    if (is_capped)
        return SHORT_KERNEL;
    if (!is_unattended(plan->mode))
        return SHORT_NONE;
    /* Each try compacts memory, and may drop the page cache. */
    if (grows_for_it && is_new && demand->was_refused)
        return SHORT_KERNEL;
    if (grows_for_it && is_new && !may_grow(plan->mode))
        return SHORT_HANDS_OFF;
    if (must_wait)
        return SHORT_SMALL_PAGES;
    /* Pages that are there count too: another pool's growth may have relied on their going back. */
    bool is_ahead = is_new && any_grows && may_grow(plan->mode);
    return is_ahead && after_bytes > allowed_by(plan, SHORT_HEADROOM) ? SHORT_HEADROOM : SHORT_NONE;
}

static void hold(Tally *tally, Demand *demand, const Pages *pages)
{
    for (size_t p = 0; p < POOLS_MAX; p++) {
        uint64_t more = size_sub(pages->in[p], demand->held.in[p]);
        demand->held.in[p] += more;
        tally->of_kind[demand->kind].in[p] = size_add(tally->of_kind[demand->kind].in[p], more);
    }
}

/* Whole or nothing. `is_new` tells the next start's need from a grant that is only kept. */
static void admit(const Plan *plan, Tally *tally, Demand *demand, const Pages *pages, bool is_new)
{
    Tally tried = *tally;
    Demand admitted = *demand;

    hold(&tried, &admitted, pages);
    Pages before = targets_for(plan, tally), after = targets_for(plan, &tried);
    before = totals_at(plan->host, &before);
    after = totals_at(plan->host, &after);
    Shortfall shortfall = limit_in_the_way(plan, demand, is_new, &before, &after);
    if (shortfall == SHORT_NONE) {
        *tally = tried;
        *demand = admitted;
    } else if (is_new) {
        uint64_t excess_bytes = size_sub(bytes_of(plan->host, &after), allowed_by(plan, shortfall));
        demand->shortfall = shortfall;
        demand->room_bytes = size_sub(bytes_of(plan->host, pages), excess_bytes);
    }
}

static int compare_rank(const void *first, const void *second)
{
    const Demand *a = *(Demand *const *)first, *b = *(Demand *const *)second;
    const long long keys[][2] = {
        { a->running || a->starting, b->running || b->starting },
        { a->kind != DEMAND_LOAN, b->kind != DEMAND_LOAN },
        { a->priority, b->priority },
        { a->starting, b->starting },
        { b->kind, a->kind },
        { a->version, b->version },
        { a->had.in[a->pool] > 0, b->had.in[b->pool] > 0 },
    };

    FOR_EACH(key, keys, ARRAY_SIZE(keys))
        if ((*key)[0] != (*key)[1])
            return (*key)[0] > (*key)[1] ? -1 : 1;
    int by_name = strcmp(a->name, b->name);
    return by_name ? by_name : (a > b) - (a < b);
}

static void admit_last_grants(const Plan *plan, Tally *tally, Demand **ranked, GrantRule rule)
{
    FOR_EACH(entry, ranked, plan->demand_count)
        if ((*entry)->rule == rule)
            admit(plan, tally, *entry, &(*entry)->had, false);
}

static void admit_all(const Plan *plan, Tally *tally, Demand **ranked)
{
    FOR_EACH(entry, ranked, plan->demand_count) {
        Demand *demand = *entry;
        hold(tally, demand, &demand->mapped);
        /* Where nothing grows, a pinned grant costs nothing, and must outlast a lowered pool. */
        if (demand->rule == GRANT_LIVE || (demand->rule == GRANT_PINNED && !may_grow(plan->mode)))
            hold(tally, demand, &demand->had);
    }
    /* Those whose pages are there come first, so that repairing one pool does not empty another. */
    Plan frozen = *plan;
    memset(frozen.capped, true, sizeof frozen.capped);
    admit_last_grants(&frozen, tally, ranked, GRANT_PINNED);
    admit_last_grants(plan, tally, ranked, GRANT_PINNED);
    FOR_EACH(entry, ranked, plan->demand_count) {
        Demand *demand = *entry;
        Pages need = { 0 };
        need.in[demand->pool] = demand->pages;
        admit(plan, tally, demand, &need, true);
        if (demand->shortfall != SHORT_NONE)
            admit(plan, tally, demand, &demand->had, false);
    }
    admit_last_grants(plan, tally, ranked, GRANT_SPARE);
}

/* A grant is a promise; this finds whose promise the pool can keep. */
static void cover_all(const Plan *plan, Demand **ranked)
{
    static const DemandKind order[] = { DEMAND_CLUSTER, DEMAND_LOAN, DEMAND_RESERVE };
    Pages spare = { 0 }, lent = plan->others;

    for (size_t p = 0; p < plan->host->pool_count; p++)
        spare.in[p] = size_sub(plan->target.in[p], pool_in_use(&plan->host->pools[p]));

    FOR_EACH(kind, order, ARRAY_SIZE(order)) {
        FOR_EACH(entry, ranked, plan->demand_count) {
            Demand *demand = *entry;
            size_t p = demand->pool;
            if (demand->kind != *kind || !demand->pages || demand->held.in[p] < demand->pages)
                continue;

            uint64_t in_use = *kind == DEMAND_RESERVE ? MIN(lent.in[p], demand->pages) : demand->mapped.in[p];
            uint64_t more = size_sub(demand->pages, in_use);
            demand->covered = more <= spare.in[p];
            demand->shortfall = demand->covered ? SHORT_NONE : plan->capped[p] ? SHORT_KERNEL : SHORT_TAKEN;
            if (!demand->covered) {
                demand->room_bytes = size_mul(spare.in[p] + in_use, plan->host->pools[p].page_bytes);
                continue;
            }
            spare.in[p] -= more;
            if (*kind == DEMAND_LOAN)
                lent.in[p] += more;
            else if (*kind == DEMAND_RESERVE)
                lent.in[p] -= in_use;
        }
    }
}

Pages plan_others(const Plan *plan)
{
    Pages others = { 0 };

    for (size_t p = 0; p < plan->host->pool_count; p++) {
        others.in[p] = pool_in_use(&plan->host->pools[p]);
        FOR_EACH(demand, plan->demands, plan->demand_count)
            others.in[p] = size_sub(others.in[p], demand->mapped.in[p]);
    }
    return others;
}

static void update_ledger(const Plan *plan, const Pool *pool, uint64_t others, Ledger *ledger)
{
    uint64_t pages = pool_persistent(pool);

    /* Whoever raised the pool behind our back wants that size, so all of it is theirs. */
    if (pages > ledger->ceiling || pages < ledger->baseline)
        ledger->baseline = pages;
    if (plan->mode == PLAN_FULL && plan->policy->adopt)
        ledger->baseline = 0;
    bool holds_back = ledger->known && is_unattended(plan->mode);
    ledger->neighbours = holds_back ? MIN(ledger->neighbours, others) : others;
    ledger->ceiling = pages;
    ledger->known = true;
}

void plan_make(Plan *plan)
{
    AUTO_FREE Demand **ranked = must(calloc(plan->demand_count + 1, sizeof(Demand *)));
    Tally tally = { 0 };

    plan->others = plan_others(plan);
    for (size_t p = 0; p < plan->host->pool_count; p++)
        update_ledger(plan, &plan->host->pools[p], plan->others.in[p], &plan->ledgers[p]);
    FOR_EACH(demand, plan->demands, plan->demand_count) {
        ranked[demand - plan->demands] = demand;
        demand->held = (Pages){ 0 };
        demand->covered = false;
        demand->shortfall = SHORT_NONE;
        demand->room_bytes = 0;
    }
    qsort(ranked, plan->demand_count, sizeof(Demand *), compare_rank);

    admit_all(plan, &tally, ranked);
    plan->target = targets_for(plan, &tally);
    for (size_t p = 0; p < plan->host->pool_count; p++) {
        const Pool *pool = &plan->host->pools[p];
        if (plan->mode == PLAN_WATCH)
            plan->target.in[p] = MIN(plan->target.in[p], pool_persistent(pool));
        else if (plan->mode == PLAN_PROTECT || plan->capped[p])
            plan->target.in[p] = MIN(plan->target.in[p], pool->total);
    }
    cover_all(plan, ranked);
}
