#include "keeper/execute.h"

#include "keeper/resize.h"
#include "plan/spread.h"

static void set_knob(Writer *writer, Knob knob, const KnobPlan *planned, Outcome *outcome)
{
    const char *path = kernel_knob_path(knob);
    KnobValue now;

    int r = writer->kernel.write(&writer->kernel, path, planned->write.text);
    kernel_read_knob(writer->inner, knob, &now);
    if (text_equal(now.text, planned->write.text)) {
        outcome->repaired |= planned->is_repair;
        return;
    }
    outcome->knob_refused[knob] = true;
    writer_refused(writer, path, r < 0 ? r : -EINVAL);
}

static void set_allowance(Writer *writer, const Allowance *allowance, Pool *pool, PoolOutcome *outcome)
{
    uint64_t overcommit = size_add(allowance->ledger.theirs, allowance->pages), before = pool->overcommit;

    if (overcommit == before || outcome->allowance_refused)
        return;
    int r = kernel_set_overcommit(&writer->kernel, pool, overcommit);
    outcome->allowance_refused = pool->overcommit != overcommit;
    /* Without an allowance all is as it would be without the daemon, so only one that stays is an error. */
    if (outcome->allowance_refused && overcommit < before)
        writer_refused(writer, kernel_overcommit_path(pool->page_bytes).text, r < 0 ? r : -EINVAL);
}

static GrowthGoal goal_for(const Plan *plan, size_t p, uint64_t pages, NodeSet nodes)
{
    const Allowance *allowance = &plan->allowances.of[p];

    return (GrowthGoal){
        pages, nodes, plan->keep_bytes, plan->may_drop_caches, allowance->reach, allowance->ledger.theirs
    };
}

/* The bound callers come last, so that nodes that lack their pages cost no one else's. */
static void grow(Writer *writer, const Plan *plan, size_t p, Pool *pool, PoolOutcome *outcome)
{
    const PoolPlan *planned = &plan->pools[p];
    uint64_t pages = planned->target;

    /* Another pool's growth may have taken seconds since this one was read. */
    kernel_read_pool(writer->inner, pool);
    uint64_t before = pool->total;
    if (plan->allowances.of[p].was_open && !TAKE(outcome->grew_beside_allowance, true))
        outcome->size_before = pool_persistent(pool);

    FOR_EACH_IN(bound, planned->bound)
        pages -= bound->pages;
    Stop stop = pool_grow(writer, pool, goal_for(plan, p, pages, plan->nodes));
    FOR_EACH_IN(bound, planned->bound) {
        pages += bound->pages;
        if (stop == STOP_DONE)
            stop = pool_grow(writer, pool, goal_for(plan, p, pages, bound->nodes));
    }

    outcome->added += size_sub(pool->total, before);
    if (stop != STOP_DONE && outcome->short_growths++ == 0)
        outcome->growth = stop;
}

static bool shrink(Writer *writer, const Plan *plan, const PoolPlan *planned, Pool *pool,
                   PoolOutcome *outcome)
{
    uint64_t before = pool->total;

    outcome->cannot_shrink = !pool_shrink(writer, pool, planned->target, plan->nodes, planned->misplaced);
    outcome->added = size_sub(outcome->added, size_sub(before, pool->total));
    return !outcome->cannot_shrink;
}

/* A step at a time, and adding before removing, so that the pool is never short. */
static void move_into_nodes(Writer *writer, const Plan *plan, size_t p, Pool *pool)
{
    const PoolPlan *planned = &plan->pools[p];
    uint64_t left = planned->misplaced, baseline = planned->ledger.baseline;

    for (bool goes_on = true; goes_on && left;) {
        uint64_t pages = planned->target + MIN(planned->move_step, left);
        goes_on = pool_grow(writer, pool, goal_for(plan, p, pages, plan->nodes)) == STOP_DONE;
        goes_on &= pool_shrink(writer, pool, planned->target, plan->nodes,
                               spread_misplaced(pool, plan->nodes, baseline));

        uint64_t still = spread_misplaced(pool, plan->nodes, baseline);
        goes_on &= still < left;
        left = still;
    }
}

/* While its pool is yet to grow, an allowance covers what that growth is for. */
static bool lower_allowance(Writer *writer, const Plan *plan, size_t p, Pool *pool, PoolOutcome *outcome)
{
    Allowance allowance = plan->allowances.of[p];

    if (plan->pools[p].target > pool_persistent(pool))
        allowance.pages = allowance.reach - pool_persistent(pool);
    if (allowance.pages >= allowance.found || outcome->allowance_refused)
        return true;
    set_allowance(writer, &allowance, pool, outcome);
    return !outcome->allowance_refused;
}

Outcome execute(Writer *writer, const Plan *plan, const Host *host, Outcome so_far)
{
    Outcome outcome = so_far;
    Pool pools[POOLS_MAX];
    bool resizes = false;

    for (Knob knob = 0; knob < KNOB_COUNT; knob++)
        if (plan->knobs[knob].write.text[0])
            set_knob(writer, knob, &plan->knobs[knob], &outcome);

    /* What goes down comes first, since its memory may be what another pool's growth needs. */
    for (size_t p = 0; p < host->pool_count; p++) {
        pools[p] = host->pools[p];
        resizes |= plan->pools[p].resize;
        if (!lower_allowance(writer, plan, p, &pools[p], &outcome.pools[p]))
            return outcome;
        if (plan->pools[p].target < pool_persistent(&pools[p]) &&
            !shrink(writer, plan, &plan->pools[p], &pools[p], &outcome.pools[p]))
            return outcome;
    }

    /* The largest pages first, while there are still unbroken stretches of memory. */
    for (size_t p = host->pool_count; p-- > 0;) {
        const PoolPlan *planned = &plan->pools[p];
        if (planned->resize && planned->target > pool_persistent(&host->pools[p])) {
            grow(writer, plan, p, &pools[p], &outcome.pools[p]);
            outcome.repaired |=
                planned->was_lowered && pool_persistent(&pools[p]) > pool_persistent(&host->pools[p]);
        } else if (planned->move_step && !resizes) {
            /* The room for a move was reckoned with the other pools as they are. */
            move_into_nodes(writer, plan, p, &pools[p]);
            outcome.pools[p].has_moved = true;
        }
    }

    /* Where a pool has not come out as planned, the allowances are the next plan's to say. */
    for (size_t p = 0; p < host->pool_count; p++)
        if (plan->pools[p].resize && pool_persistent(&pools[p]) != plan->pools[p].target)
            return outcome;
    for (size_t p = 0; p < host->pool_count; p++)
        set_allowance(writer, &plan->allowances.of[p], &pools[p], &outcome.pools[p]);
    return outcome;
}
