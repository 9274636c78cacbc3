#include "keeper/pass.h"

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

/* Sets a pool's nr_overcommit_hugepages, and returns false if the kernel refuses now. After one refusal it
 * is not tried again in the same pass. */
static bool set_allowance(Writer *writer, Pool *pool, uint64_t overcommit, PoolOutcome *outcome)
{
    uint64_t before = pool->overcommit;

    if (overcommit == before || outcome->allowance_refused)
        return true;
    int r = kernel_set_overcommit(&writer->kernel, pool, overcommit);
    outcome->allowance_refused = pool->overcommit != overcommit;
    /* If an allowance cannot be opened, the host is no worse off than without hugekeep. So only one that
     * cannot be lowered is reported as an error. */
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

/* Grows a pool to its target. Part of the growth may be for callers that are bound to certain NUMA nodes.
 * Those parts come last, so that a node with too little memory costs only such callers their pages, and no
 * one else. */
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

/* Moves a pool's unused pages to other NUMA nodes. Each step first adds some pages on the new nodes, and then
 * removes as many from the old ones, so the pool never has fewer than its target. It stops at the first step
 * that fails or moves nothing. */
static void move_between_nodes(Writer *writer, const Plan *plan, size_t p, Pool *pool)
{
    const PoolPlan *planned = &plan->pools[p];
    const Ledger *ledger = &planned->ledger;

    for (Move move = planned->move; move.pages;) {
        uint64_t step = MIN(planned->move_step, move.pages);
        Stop stop = pool_grow(writer, pool, goal_for(plan, p, planned->target + step, move.into));
        bool has_shrunk = pool_shrink(writer, pool, planned->target, ~move.from, step);

        Move next = spread_find_move(pool, plan->nodes, ledger->baseline, ledger->has_demand_pages);
        if (stop != STOP_DONE || !has_shrunk || next.pages >= move.pages)
            return;
        move = next;
    }
}

/* The value for a pool's nr_overcommit_hugepages until the pool has grown. The plan's own allowance is for
 * after the growth, and may be 0. But a server may start in the seconds that the growth takes, and would
 * then need the allowance that is open now. So that one is kept, as far as the limits let it. */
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

    /* Allowances and pools are lowered before any is raised, since the plan may count on the memory that
     * this frees. If one cannot be lowered as planned, nothing is raised, and the keeper plans again. */
    for (size_t p = 0; p < host->pool_count; p++) {
        const PoolPlan *planned = &plan->pools[p];
        Pool *pool = &pools[p];
        *pool = host->pools[p];
        if (!set_allowance(writer, pool, MIN(overcommit_for_now(plan, p, pool), pool->overcommit),
                           &outcome->pools[p]))
            return false;
        if (planned->doubled) {
            pool_free_surplus(writer, pool, planned->doubled);
            outcome->pools[p].has_new_pages = false;
        }
        grows |= planned->target > pool_persistent(pool) || planned->move_step;
        if (planned->target >= pool_persistent(pool))
            continue;
        outcome->pools[p].cannot_shrink =
            !pool_shrink(writer, pool, planned->target, plan->nodes, planned->move.pages);
        if (pool_persistent(pool) != planned->target)
            return false;
    }
    for (size_t p = 0; p < host->pool_count; p++)
        set_allowance(writer, &pools[p], overcommit_for_now(plan, p, &host->pools[p]), &outcome->pools[p]);
    return grows;
}

void execute_growth(Writer *writer, const Plan *plan, const Host *host, Outcome *outcome)
{
    /* The pools with the largest pages grow first, while memory still has unbroken stretches of that size. */
    for (size_t p = host->pool_count; p-- > 0;) {
        const PoolPlan *planned = &plan->pools[p];
        Pool pool = host->pools[p];
        uint64_t before = pool_persistent(&pool);

        if (planned->target <= before && !planned->move_step)
            continue;
        /* This pool is read again, since another pool's growth may have taken seconds. */
        kernel_read_pool(writer->inner, &pool);
        if (planned->move_step) {
            move_between_nodes(writer, plan, p, &pool);
            outcome->pools[p].has_moved = true;
        } else {
            uint64_t total = pool.total;
            grow(writer, plan, p, &pool, &outcome->pools[p]);
            outcome->pools[p].has_new_pages |= pool.total > total;
            outcome->repaired |= planned->lost && pool_persistent(&pool) > before;
        }
    }
}
