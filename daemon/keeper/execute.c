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

static GrowthGoal goal_for(const Plan *plan, uint64_t pages, NodeSet nodes)
{
    return (GrowthGoal){ pages, nodes, plan->keep_bytes, plan->may_drop_caches };
}

/* The bound callers come last, so that nodes that lack their pages cost no one else's. */
static void grow(Writer *writer, const Plan *plan, const PoolPlan *planned, Pool *pool, PoolOutcome *outcome)
{
    uint64_t pages = planned->target;

    /* Another pool's growth may have taken seconds since this one was read. */
    kernel_read_pool(writer->inner, pool);
    uint64_t before = pool->total;

    FOR_EACH_IN(bound, planned->bound)
        pages -= bound->pages;
    Stop stop = pool_grow(writer, pool, goal_for(plan, pages, plan->nodes));
    FOR_EACH_IN(bound, planned->bound) {
        pages += bound->pages;
        if (stop == STOP_DONE)
            stop = pool_grow(writer, pool, goal_for(plan, pages, bound->nodes));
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
static void move_into_nodes(Writer *writer, const Plan *plan, const PoolPlan *planned, Pool *pool)
{
    uint64_t left = planned->misplaced, baseline = planned->ledger.baseline;

    for (bool goes_on = true; goes_on && left;) {
        uint64_t pages = planned->target + MIN(planned->move_step, left);
        goes_on = pool_grow(writer, pool, goal_for(plan, pages, plan->nodes)) == STOP_DONE;
        goes_on &= pool_shrink(writer, pool, planned->target, plan->nodes,
                               spread_misplaced(pool, plan->nodes, baseline));

        uint64_t still = spread_misplaced(pool, plan->nodes, baseline);
        goes_on &= still < left;
        left = still;
    }
}

Outcome execute(Writer *writer, const Plan *plan, const Host *host, Outcome so_far)
{
    Outcome outcome = so_far;
    bool resizes = false;

    for (Knob knob = 0; knob < KNOB_COUNT; knob++)
        if (plan->knobs[knob].write.text[0])
            set_knob(writer, knob, &plan->knobs[knob], &outcome);

    /* Shrinking comes first, since its memory may be what another pool's growth needs. */
    for (size_t p = 0; p < host->pool_count; p++) {
        Pool pool = host->pools[p];
        resizes |= plan->pools[p].resize;
        if (plan->pools[p].target < pool_persistent(&pool) &&
            !shrink(writer, plan, &plan->pools[p], &pool, &outcome.pools[p]))
            return outcome;
    }

    /* The largest pages first, while there are still unbroken stretches of memory. */
    for (size_t p = host->pool_count; p-- > 0;) {
        const PoolPlan *planned = &plan->pools[p];
        Pool pool = host->pools[p];
        if (planned->resize && planned->target > pool_persistent(&pool)) {
            grow(writer, plan, planned, &pool, &outcome.pools[p]);
            outcome.repaired |=
                planned->was_lowered && pool_persistent(&pool) > pool_persistent(&host->pools[p]);
        } else if (planned->move_step && !resizes) {
            /* The room for a move was reckoned with the other pools as they are. */
            move_into_nodes(writer, plan, planned, &pool);
            outcome.pools[p].has_moved = true;
        }
    }
    return outcome;
}
