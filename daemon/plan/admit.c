#include "plan/admit.h"

#include "plan/neighbours.h"

/* The demands in their order, and what has been admitted so far. */
typedef struct {
    const Conditions *conditions;
    LIST_OF(Demand *) ranked;
    Tally tally;
} Admission;

static void hold(Tally *tally, Demand *demand, const Pages *pages)
{
    for (size_t p = 0; p < POOLS_MAX; p++) {
        uint64_t more = size_sub(pages->in[p], demand->held.in[p]);
        demand->held.in[p] += more;
        tally->of[demand->kind].in[p] = size_add(tally->of[demand->kind].in[p], more);
    }
}

/* Raises the demand's share to `pages`, unless something is in the way. */
static Obstacle admit(Admission *admission, Demand *demand, const Pages *pages, bool is_new)
{
    Tally tally = admission->tally;
    Demand admitted = *demand;

    hold(&tally, &admitted, pages);
    if (memcmp(&admitted.held, &demand->held, sizeof(Pages)) == 0)
        return (Obstacle){ 0 };

    Pages before = limits_targets(admission->conditions, &admission->tally);
    Pages after = limits_targets(admission->conditions, &tally);
    Obstacle obstacle = limits_obstacle(admission->conditions, demand, is_new, &before, &after);
    if (obstacle.id == REASON_NONE) {
        admission->tally = tally;
        *demand = admitted;
    }
    return obstacle;
}

static void keep_grants(Admission *admission, GrantRule rule)
{
    FOR_EACH_IN(demand, admission->ranked)
        if ((*demand)->rule == rule)
            admit(admission, *demand, &(*demand)->had, false);
}

/* Rule 3: what is in use, or is about to be again, is not up for decision. */
static void hold_what_is_in_use(Admission *admission)
{
    Growth growth = admission->conditions->mandate.growth;
    /* Where nothing grows, a pinned grant costs nothing, and must outlast a lowered pool. */
    bool holds_pinned = growth == GROW_SURPLUS || growth == GROW_NEVER;

    FOR_EACH_IN(entry, admission->ranked) {
        Demand *demand = *entry;
        hold(&admission->tally, demand, &demand->mapped);
        if (demand->rule == GRANT_LIVE || (demand->rule == GRANT_PINNED && holds_pinned))
            hold(&admission->tally, demand, &demand->had);
    }
}

/* Those whose pages are there come first, so that repairing one pool does not empty another. */
static void keep_pinned_grants(Admission *admission)
{
    const Conditions *conditions = admission->conditions;
    Conditions no_growth = *conditions;

    FOR_EACH(pool, no_growth.outcome.pools, POOLS_MAX)
        pool->growth = STOP_NO_MEMORY;
    admission->conditions = &no_growth;
    keep_grants(admission, GRANT_PINNED);
    admission->conditions = conditions;
    keep_grants(admission, GRANT_PINNED);
}

static void serve(Admission *admission, Demand *demand);

static void protect(Admission *admission, Demand *holder)
{
    Pages pages = neighbours_protected_pages(holder);

    if (pages_are_none(&pages))
        return;
    /* Its promise must not get ahead of a higher priority just because a third one grows. Each demand has one
     * turn, which ends the recursion. */
    FOR_EACH_IN(other, admission->ranked)
        if ((*other)->priority > holder->priority && (*other)->kind != CONSUMER_ALLOCATION)
            serve(admission, *other);
    admit(admission, holder, &pages, false);
}

/* Rule 12: before `grower` is served, its neighbours get what they keep against it. */
static void protect_neighbours(Admission *admission, const Demand *grower)
{
    FOR_EACH_IN(other, admission->ranked)
        if (neighbours_must_give_way(grower, *other) && neighbours_has_its_pages(*other))
            protect(admission, *other);
    FOR_EACH_IN(other, admission->ranked)
        if (neighbours_must_give_way(grower, *other) && !neighbours_has_its_pages(*other))
            protect(admission, *other);
}

static void refuse(const Conditions *conditions, Demand *demand, Obstacle obstacle)
{
    uint64_t need_bytes = size_mul(demand->pages, conditions->host->pools[demand->pool].page_bytes);

    demand->shortfall = obstacle.id;
    demand->room_bytes = size_sub(need_bytes, obstacle.excess_bytes);
}

static void serve(Admission *admission, Demand *demand)
{
    Pages need = { 0 };

    if (!demand->pages || TAKE(demand->has_had_turn, true))
        return;
    /* Unattended, every grant is pinned already. */
    if (admission->conditions->mandate.growth == GROW_FREELY)
        protect_neighbours(admission, demand);

    need.in[demand->pool] = demand->pages;
    bool is_new = demand->rule != GRANT_KEPT || demand->pages > demand->had.in[demand->pool];
    Obstacle obstacle = admit(admission, demand, &need, is_new);
    if (obstacle.id == REASON_NONE)
        return;
    refuse(admission->conditions, demand, obstacle);
    /* With its old settings it could still start. */
    admit(admission, demand, &demand->had, false);
}

/* Last, so that it gets only what no one else has or could have. Each try meets one limit. */
static void serve_in_part(Admission *admission, Demand *demand)
{
    uint64_t page_bytes = admission->conditions->host->pools[demand->pool].page_bytes;
    Pages part = { 0 };

    part.in[demand->pool] = MIN(demand->room_bytes / page_bytes, demand->pages);
    while (part.in[demand->pool]) {
        Obstacle obstacle = admit(admission, demand, &part, true);
        if (obstacle.id == REASON_NONE)
            return;
        part.in[demand->pool] =
            size_sub(part.in[demand->pool], MAX(pages_for(obstacle.excess_bytes, page_bytes), 1));
    }
}

/* A grant that is kept beyond what the pool can reach is owed, not written. */
static uint64_t reachable(const Conditions *conditions, size_t p, uint64_t target)
{
    const Pool *pool = &conditions->host->pools[p];

    if (conditions->mandate.growth == GROW_NEVER)
        return MIN(target, pool_persistent(pool));
    if (conditions->mandate.growth == GROW_SURPLUS || conditions->outcome.pools[p].growth != STOP_DONE)
        return MIN(target, pool->total);
    return target;
}

Pages admit_demands(const Conditions *conditions, Demand *demands, size_t count)
{
    AUTO_FREE Demand **ranked = demands_rank(demands, count);
    Admission admission = { conditions, .ranked = { ranked, count } };

    FOR_EACH(demand, demands, count) {
        demand->held = (Pages){ 0 };
        demand->shortfall = REASON_NONE;
        demand->room_bytes = 0;
        demand->has_had_turn = false;
    }
    hold_what_is_in_use(&admission);
    keep_pinned_grants(&admission);
    FOR_EACH(demand, ranked, count)
        if ((*demand)->kind != CONSUMER_ALLOCATION)
            serve(&admission, *demand);
    keep_grants(&admission, GRANT_KEPT);
    FOR_EACH(demand, ranked, count)
        if ((*demand)->kind == CONSUMER_ALLOCATION)
            serve(&admission, *demand);
    keep_grants(&admission, GRANT_SPARE);
    FOR_EACH(demand, ranked, count)
        if ((*demand)->takes_part && !demand_is_served(*demand))
            serve_in_part(&admission, *demand);

    Pages targets = limits_targets(conditions, &admission.tally);
    for (size_t p = 0; p < conditions->host->pool_count; p++)
        targets.in[p] = reachable(conditions, p, targets.in[p]);
    return targets;
}

void admit_on_top(const Conditions *conditions, Demand *demand, Pages *targets)
{
    size_t p = demand->pool;
    Conditions asked = *conditions;
    Pages raised = *targets;

    asked.mandate.growth = GROW_FREELY;
    uint64_t found = size_sub(conditions->host->pools[p].total, conditions->outcome.pools[p].added);
    raised.in[p] = size_add(found, demand->pages);
    Obstacle obstacle = limits_obstacle(&asked, demand, true, targets, &raised);
    if (obstacle.id != REASON_NONE) {
        refuse(conditions, demand, obstacle);
        return;
    }
    demand->held.in[p] = demand->pages;
    *targets = raised;
}
