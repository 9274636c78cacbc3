/* Moves one pool to its target: in steps, node by node where that is asked, and up a ladder when short. */
#include <syslog.h>

#include "base/file.h"
#include "keeper/round.h"

#define RETRIES_MAX 25
#define FRUITLESS_RETRIES_MAX 3

typedef struct {
    Round *round;
    Pool *pool;
    uint64_t target;
    bool is_hopeless; /* a write failed or memory ran out, so trying harder is no use */
} Growth;

/* Small enough to show progress, to stop in time, and to notice memory running out. */
uint64_t pool_step(const Pool *pool)
{
    return MAX(MiB(512) / pool->page_bytes, 1);
}

static bool resize(Round *round, Pool *pool, int node, uint64_t pages)
{
    int r = kernel_resize_pool(round->keeper->kernel, pool, node, pages);
    /* A signal, or no memory for the kernel's own bookkeeping, is only a short growth. */
    if (r < 0 && r != -EINTR && r != -ENOMEM) {
        round_refused(round, kernel_pool_path(pool->page_bytes, node).text, r);
        return false;
    }
    return true;
}

/* With every node allowed, the kernel spreads the pages itself, and makes up for a node that lacks them. */
static bool goes_by_node(const Round *round, const Pool *pool)
{
    FOR_EACH(node, pool->nodes, pool->node_count)
        if (!nodes_have(round->nodes, node->id))
            return true;
    return false;
}

static bool is_over(const Growth *growth)
{
    const Round *round = growth->round;
    return growth->is_hopeless || pool_persistent(growth->pool) >= growth->target ||
           (round->keeper->stop && *round->keeper->stop) || now_usec() >= round->deadline_usec;
}

/* The plan allowed for this, but the host has gone on allocating since. */
static bool leaves_enough(const Growth *growth, uint64_t pages)
{
    const Keeper *keeper = growth->round->keeper;
    uint64_t available_bytes = 0;
    uint64_t keep_bytes =
        amount_bytes(keeper->config->policy.keep_available, growth->round->host.memory_bytes);

    kernel_read_available(keeper->kernel, &available_bytes);
    return size_sub(available_bytes, keep_bytes) >= size_mul(pages, growth->pool->page_bytes);
}

/* Raises a node's count, or the whole pool's, to `goal`. False if it fell short. */
static bool climb(Growth *growth, int node, const uint64_t *count, uint64_t goal)
{
    Pool *pool = growth->pool;

    while (*count < goal) {
        uint64_t step = MIN(goal - *count, pool_step(pool)), next = *count + step;
        if (is_over(growth))
            return false;
        growth->is_hopeless = !leaves_enough(growth, step) || !resize(growth->round, pool, node, next);
        round_notify(growth->round, &(Notice){ NOTICE_PROGRESS, LOG_DEBUG, "", NULL, pool->page_bytes,
                                               pool->total, growth->target });
        if (*count < next)
            return false;
    }
    return true;
}

static void attempt(Growth *growth)
{
    Pool *pool = growth->pool;

    if (!goes_by_node(growth->round, pool)) {
        climb(growth, ALL_NODES, &pool->total, growth->target);
        return;
    }

    /* A node that falls short drops out, and the others share what it lacks. */
    NodeSet nodes = growth->round->nodes, tried = 0;
    while (nodes != tried && !is_over(growth)) {
        uint64_t shares[NODES_MAX];
        plan_spread(pool, tried = nodes, growth->target, shares);
        for (size_t i = 0; i < pool->node_count; i++)
            if (!climb(growth, (int)pool->nodes[i].id, &pool->nodes[i].total, shares[i]))
                nodes &= ~(UINT64_C(1) << pool->nodes[i].id);
    }
}

static void retry_after(Growth *growth, const char *what, int (*prepare)(Kernel *))
{
    Pool *pool = growth->pool;
    uint64_t before = pool->total;

    if (is_over(growth))
        return;
    int r = prepare ? prepare(growth->round->keeper->kernel) : 0;
    for (int tries = 0, fruitless = 0;
         r == 0 && tries < RETRIES_MAX && fruitless < FRUITLESS_RETRIES_MAX && !is_over(growth); tries++) {
        uint64_t last = pool->total;
        attempt(growth);
        fruitless = pool->total > last ? 0 : fruitless + 1;
    }

    AUTO_FREE char *text = text_format(
        "%s pool: %s %s; at %" PRIu64 " of %" PRIu64 " pages", SIZE(pool->page_bytes), what,
        r < 0 ? PATH("failed (%s)", strerror(-r)) : PATH("gained %" PRIu64, size_sub(pool->total, before)),
        pool->total, growth->target);
    round_notify(growth->round, &(Notice){ NOTICE_STEP, LOG_NOTICE, text, NULL, pool->page_bytes, pool->total,
                                           growth->target });
}

static bool may_drop_caches(const Round *round)
{
    DropCaches policy = round->keeper->config->drop_caches;
    bool for_start = round->mode == PLAN_RESERVE && round->asked && !round->asked->site.usage.settled;

    return policy == DROP_CACHES_ALWAYS ||
           (policy == DROP_CACHES_STARTING && (for_start || (round->booting && round->mode == PLAN_FULL)));
}

static int drop_and_compact(Kernel *kernel)
{
    int r = kernel_drop_page_cache(kernel);
    if (r == 0)
        kernel_compact(kernel);
    return r;
}

bool pool_grow(Round *round, Pool *pool, uint64_t target)
{
    Growth growth = { round, pool, target, false };

    /* Another pool's growth may have taken seconds since this one was read. */
    kernel_read_pool(round->keeper->kernel, pool);
    /* Surplus pages are there already, so keeping them costs nothing and cannot wait. */
    if (pool->surplus)
        growth.is_hopeless = !resize(round, pool, ALL_NODES, MIN(target, pool->total));
    attempt(&growth);
    retry_after(&growth, "trying again", NULL);
    retry_after(&growth, "compacting memory", kernel_compact);
    if (may_drop_caches(round))
        retry_after(&growth, "dropping clean page cache", drop_and_compact);
    return pool_persistent(pool) >= target;
}

static void shed(Round *round, Pool *pool, NodeSet first, uint64_t target)
{
    uint64_t shares[NODES_MAX];

    plan_spread(pool, first, target, shares);
    for (size_t i = 0; i < pool->node_count && !pool->surplus; i++)
        if (shares[i] < pool->nodes[i].total)
            resize(round, pool, (int)pool->nodes[i].id, shares[i]);
}

bool pool_shrink(Round *round, Pool *pool, uint64_t target)
{
    uint64_t surplus = pool->surplus, before = pool_persistent(pool);

    if (goes_by_node(round, pool) && !surplus) {
        uint64_t strays = plan_strays(&round->plan, (size_t)(pool - round->host.pools), round->nodes);
        shed(round, pool, ~round->nodes, MAX(target, pool->total - strays));
        shed(round, pool, round->nodes, target);
    }
    if (pool_persistent(pool) > target && !resize(round, pool, ALL_NODES, target))
        return false;

    /* Someone mapped pages since we looked; as surplus they would be lost at its next restart. */
    if (pool->surplus > surplus)
        return resize(round, pool, ALL_NODES, MIN(pool->total - surplus, before));
    return pool_persistent(pool) <= target;
}
