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
        target.in[p] = MAX(wanted, plan->ledgers[p].baseline);
    }
    return target;
}

/* The limit that forbids going from `before` to `after`, and the size of all pools that it allows. */
static Shortfall limit_in_the_way(const Plan *plan, const Demand *demand, bool is_new, const Pages *before,
                                  const Pages *after, uint64_t *ret_allowed_bytes)
{
    const Host *host = plan->host;
    Pages present = { 0 };
    bool grows = false;

    for (size_t p = 0; p < host->pool_count; p++)
        present.in[p] = host->pools[p].total;
    uint64_t present_bytes = bytes_of(host, &present), after_bytes = bytes_of(host, after);
    if (after_bytes == bytes_of(host, before) && after_bytes != UINT64_MAX)
        return SHORT_NONE;
    for (size_t p = 0; p < host->pool_count; p++)
        grows |= after->in[p] > MAX(before->in[p], present.in[p]);

    /* A lowered max_memory takes no grant away until the whole plan is asked for. */
    *ret_allowed_bytes = amount_bytes(plan->policy->max_memory, host->memory_bytes);
    bool is_exempt = !is_new && plan->mode != PLAN_FULL && after_bytes <= present_bytes;
    if (after_bytes > *ret_allowed_bytes && !is_exempt)
        return SHORT_MAX_MEMORY;

    uint64_t keep_bytes = amount_bytes(plan->policy->keep_available, host->memory_bytes);
    *ret_allowed_bytes = size_add(present_bytes, size_sub(host->available_bytes, keep_bytes));
    if (after_bytes > *ret_allowed_bytes)
        return SHORT_KEEP_AVAILABLE;

    if (host->strict_overcommit && host->commit_percent) {
        uint64_t spare_bytes =
            size_sub(host->commit_limit_bytes, size_add(host->committed_bytes, keep_bytes));
        *ret_allowed_bytes = size_add(present_bytes, size_mul(spare_bytes / host->commit_percent, 100));
        if (after_bytes > *ret_allowed_bytes)
            return SHORT_COMMIT_LIMIT;
    }

    *ret_allowed_bytes = present_bytes;
    for (size_t p = 0; p < host->pool_count; p++)
        if (plan->capped[p] && after->in[p] > MAX(before->in[p], present.in[p]))
            return SHORT_KERNEL;
    if (!is_new || !is_unattended(plan->mode) || !grows)
        return SHORT_NONE;
    if (!may_grow(plan->mode))
        return SHORT_HANDS_OFF;
    if (demand->on_small_pages)
        return SHORT_SMALL_PAGES;

    *ret_allowed_bytes = size_add(present_bytes, size_sub(host->available_bytes, host->memory_bytes / 4));
    return after_bytes > *ret_allowed_bytes ? SHORT_HEADROOM : SHORT_NONE;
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
    uint64_t allowed_bytes = 0;

    hold(&tried, &admitted, pages);
    Pages before = targets_for(plan, tally), after = targets_for(plan, &tried);
    Shortfall shortfall = limit_in_the_way(plan, demand, is_new, &before, &after, &allowed_bytes);
    if (shortfall == SHORT_NONE) {
        *tally = tried;
        *demand = admitted;
    } else if (is_new) {
        uint64_t excess_bytes = size_sub(bytes_of(plan->host, &after), allowed_bytes);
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

static void admit_all(const Plan *plan, Tally *tally, Demand **ranked)
{
    FOR_EACH(entry, ranked, plan->demand_count) {
        Demand *demand = *entry;
        hold(tally, demand, &demand->mapped);
        /* Where nothing grows, a pinned grant costs nothing, and must outlast a lowered pool. */
        if (demand->rule == GRANT_LIVE || (demand->rule == GRANT_PINNED && !may_grow(plan->mode)))
            hold(tally, demand, &demand->had);
    }
    FOR_EACH(entry, ranked, plan->demand_count)
        if ((*entry)->rule == GRANT_PINNED)
            admit(plan, tally, *entry, &(*entry)->had, false);
    FOR_EACH(entry, ranked, plan->demand_count) {
        Demand *demand = *entry;
        Pages need = { 0 };
        need.in[demand->pool] = demand->pages;
        admit(plan, tally, demand, &need, true);
        if (demand->shortfall != SHORT_NONE)
            admit(plan, tally, demand, &demand->had, false);
    }
    FOR_EACH(entry, ranked, plan->demand_count)
        if ((*entry)->rule == GRANT_SPARE)
            admit(plan, tally, *entry, &(*entry)->had, false);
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
    for (size_t i = 0; i < plan->demand_count; i++) {
        Demand *demand = ranked[i] = &plan->demands[i];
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
