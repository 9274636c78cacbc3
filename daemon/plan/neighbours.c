#include "plan/neighbours.h"

static bool asks_for_more(const Demand *demand)
{
    return demand->pages > demand->promised.in[demand->pool];
}

/* It has not changed, and yet it goes without. */
static bool is_let_down(const Demand *demand)
{
    return !asks_for_more(demand) && !demand_is_served(demand);
}

static bool has_grown(const Demand *demand)
{
    return asks_for_more(demand) && demand_is_served(demand);
}

Pages neighbours_protected_pages(const Demand *demand)
{
    size_t p = demand->pool;
    Pages pages = { 0 };

    /* One that has outgrown its promise keeps only pages that are there. To make them anew at a boot would
     * not let it start, but with its neighbours' free pages beside them it could start on those. */
    pages.in[p] = asks_for_more(demand) ? MIN(demand->promised.in[p], demand->had.in[p]) : demand->pages;
    return pages;
}

bool neighbours_has_its_pages(const Demand *demand)
{
    return demand->had.in[demand->pool] >= neighbours_protected_pages(demand).in[demand->pool];
}

bool neighbours_must_give_way(const Demand *grower, const Demand *holder)
{
    if (grower == holder || grower->priority > holder->priority)
        return false;
    /* Of two promises that no longer both fit, the one whose pages are there wins. */
    return asks_for_more(grower) || (!neighbours_has_its_pages(grower) && neighbours_has_its_pages(holder));
}

const Demand *neighbours_find_taker(const Demand *demands, size_t count, const Demand *victim)
{
    if (asks_for_more(victim))
        return NULL;
    FOR_EACH(other, demands, count)
        if (other != victim && other->mapped.in[victim->pool] > other->promised.in[victim->pool])
            return other;
    return NULL;
}

bool neighbours_outranked(const Demand *demands, size_t count, const Demand *demand)
{
    if (demand_is_served(demand))
        return false;
    FOR_EACH(other, demands, count)
        if (other->priority > demand->priority && has_grown(other))
            return true;
    return false;
}

bool neighbours_overdrawn(const Demand *demands, size_t count, const Demand *demand)
{
    if (demand->mapped.in[demand->pool] <= demand->promised.in[demand->pool])
        return false;
    FOR_EACH(other, demands, count)
        if (is_let_down(other) && other->priority >= demand->priority)
            return true;
    return false;
}

/* A promise ends where a plan that someone asked for has no room for it. It does not end because the kernel
 * fell short this time, or because a neighbour has helped itself. */
static bool loses_promise(const Demand *demands, size_t count, const Demand *demand, Mandate mandate)
{
    const Demand *taker = neighbours_find_taker(demands, count, demand);

    if (mandate.growth != GROW_FREELY || (taker && taker->priority <= demand->priority))
        return false;
    if (neighbours_outranked(demands, count, demand))
        return true;
    return mandate.reviews_all &&
           (demand->shortfall == REASON_MAX_MEMORY || demand->shortfall == REASON_KEEP_AVAILABLE ||
            demand->shortfall == REASON_COMMIT_LIMIT);
}

Pages neighbours_next_promise(const Demand *demands, size_t count, const Demand *demand, Mandate mandate)
{
    Pages promised = demand->promised;

    /* Pages taken from a neighbour earn no promise. */
    if (demand_is_served(demand) && neighbours_overdrawn(demands, count, demand))
        return promised;
    if (!demand_is_served(demand) && !loses_promise(demands, count, demand, mandate))
        return promised;
    for (size_t p = 0; p < POOLS_MAX; p++)
        promised.in[p] = MIN(promised.in[p], demand->held.in[p]);
    if (demand_is_served(demand))
        promised.in[demand->pool] = MAX(promised.in[demand->pool], demand->pages);
    return promised;
}
