#include "keeper/pass.h"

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

/* False if the kernel refuses. */
static bool set_allowance(Writer *writer, Pool *pool, uint64_t overcommit, PoolOutcome *outcome)
{
    uint64_t before = pool->overcommit;

    if (overcommit == before || outcome->allowance_refused)
        return true;
    int r = kernel_set_overcommit(&writer->kernel, pool, overcommit);
    outcome->allowance_refused = pool->overcommit != overcommit;
    /* Without an allowance all is as it would be without the daemon, so only one that stays is an error. */
    if (outcome->allowance_refused && overcommit < before)
        writer_refused(writer, kernel_overcommit_path(pool->page_bytes).text, r < 0 ? r : -EINVAL);
    return !outcome->allowance_refused;
}

static GrowthGoal goal_for(const Plan *plan, size_t p, uint64_t pages, NodeSet nodes)
{
    return (GrowthGoal){ pages,
                         nodes,
                         plan->keep_bytes,
                         plan->may_drop_caches,
                         plan->allowances.of[p].reach,
                         plan->pools[p].ledger.allowance.theirs };
}

/* The bound callers come last, so that nodes that lack their pages cost no one else's. */
static void grow(Writer *writer, const Plan *plan, size_t p, Pool *pool, PoolOutcome *outcome)
{
    const PoolPlan *planned = &plan->pools[p];
    uint64_t pages = planned->target;

    FOR_EACH_IN(bound, planned->bound)
        pages -= bound->pages;
    Stop stop = pool_grow(writer, pool, goal_for(plan, p, pages, plan->nodes));
    FOR_EACH_IN(bound, planned->bound) {
        pages += bound->pages;
        if (stop == STOP_DONE)
            stop = pool_grow(writer, pool, goal_for(plan, p, pages, bound->nodes));
    }

    outcome->growth = stop == STOP_DONE ? outcome->growth : stop;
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

/* While its pool is yet to grow, the old allowance covers what that growth is for. */
static uint64_t overcommit_for_now(const Plan *plan, size_t p, const Pool *pool)
{
    const Allowance *allowance = &plan->allowances.of[p];
    uint64_t pages = allowance->pages;

    if (plan->pools[p].target > pool_persistent(pool))
        pages = MAX(pages, MIN(allowance->found, allowance->reach - pool_persistent(pool)));
    return size_add(plan->pools[p].ledger.allowance.theirs, pages);
}

bool execute_all_but_growth(Writer *writer, const Plan *plan, const Host *host, Outcome *outcome)
{
    Pool pools[POOLS_MAX];
    bool grows = false;

    for (Knob knob = 0; knob < KNOB_COUNT; knob++)
        if (plan->knobs[knob].write.text[0])
            set_knob(writer, knob, &plan->knobs[knob], outcome);

    /* What goes down comes first, since the plan may count on its memory. After a refusal it has to be made
     * again. */
    for (size_t p = 0; p < host->pool_count; p++) {
        const PoolPlan *planned = &plan->pools[p];
        Pool *pool = &pools[p];
        *pool = host->pools[p];
        if (!set_allowance(writer, pool, MIN(overcommit_for_now(plan, p, pool), pool->overcommit),
                           &outcome->pools[p]))
            return false;
        grows |= planned->target > pool_persistent(pool) || planned->move_step;
        if (planned->target >= pool_persistent(pool))
            continue;
        outcome->pools[p].cannot_shrink =
            !pool_shrink(writer, pool, planned->target, plan->nodes, planned->misplaced);
        if (pool_persistent(pool) != planned->target)
            return false;
    }
    for (size_t p = 0; p < host->pool_count; p++)
        set_allowance(writer, &pools[p], overcommit_for_now(plan, p, &host->pools[p]), &outcome->pools[p]);
    return grows;
}

void execute_growth(Writer *writer, const Plan *plan, const Host *host, Outcome *outcome)
{
    /* The largest pages first, while there are still unbroken stretches of memory. */
    for (size_t p = host->pool_count; p-- > 0;) {
        const PoolPlan *planned = &plan->pools[p];
        Pool pool = host->pools[p];
        uint64_t before = pool_persistent(&pool);

        if (planned->target <= before && !planned->move_step)
            continue;
        /* Another pool's growth may have taken seconds since this one was read. */
        kernel_read_pool(writer->inner, &pool);
        if (planned->move_step) {
            move_into_nodes(writer, plan, p, &pool);
            outcome->pools[p].has_moved = true;
        } else {
            grow(writer, plan, p, &pool, &outcome->pools[p]);
            outcome->repaired |= planned->lost && pool_persistent(&pool) > before;
        }
    }
}
