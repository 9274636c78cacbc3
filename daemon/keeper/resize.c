#include "keeper/pass.h"

#include <syslog.h>

#include "base/file.h"
#include "plan/spread.h"

#define RETRIES_MAX 25
#define FRUITLESS_RETRIES_MAX 3

typedef struct {
    Writer *writer;
    Pool *pool;
    GrowthGoal goal;
    Stop stop; /* STOP_DONE for as long as trying on is of use */
} Grower;

static bool resize(Writer *writer, Pool *pool, int node, uint64_t pages)
{
    int r = kernel_resize_pool(&writer->kernel, pool, node, pages);

    /* A signal, or no memory for the kernel's own bookkeeping, is only a short growth. */
    if (r < 0 && r != -EINTR && r != -ENOMEM) {
        writer_refused(writer, kernel_pool_path(pool->page_bytes, node).text, r);
        return false;
    }
    return true;
}

/* With every node allowed, the kernel spreads the pages itself, and makes up for a node that lacks them. */
static bool goes_by_node(const Pool *pool, NodeSet nodes)
{
    FOR_EACH(node, pool->nodes, pool->node_count)
        if (!nodes_have(nodes, node->id))
            return true;
    return false;
}

static bool is_over(Grower *grower)
{
    const Writer *writer = grower->writer;

    if (grower->stop != STOP_DONE || pool_persistent(grower->pool) >= grower->goal.pages)
        return true;
    if (writer->stop && *writer->stop)
        grower->stop = STOP_INTERRUPTED;
    else if (writer->inner->now_usec(writer->inner) >= writer->deadline_usec)
        grower->stop = STOP_DEADLINE;
    return grower->stop != STOP_DONE;
}

/* The plan allowed for this, but the host has gone on allocating since. */
static bool leaves_enough(const Grower *grower, uint64_t pages)
{
    uint64_t available_bytes = 0;

    kernel_read_available(grower->writer->inner, &available_bytes);
    return size_sub(available_bytes, grower->goal.keep_bytes) >= size_mul(pages, grower->pool->page_bytes);
}

static void notify(const Grower *grower, NoticeKind kind, int level, const char *text)
{
    const Pool *pool = grower->pool;
    writer_notify(grower->writer,
                  &(Notice){ kind, level, text, NULL, pool->page_bytes, pool->total, grower->goal.pages });
}

/* The allowance goes down before the pool goes up, or the two together would pass the limits. */
static bool raise_by(Grower *grower, uint64_t more, int node, uint64_t pages)
{
    Pool *pool = grower->pool;
    uint64_t allowance = size_sub(grower->goal.reach, pool_persistent(pool) + more);
    uint64_t overcommit = size_add(grower->goal.overcommit_theirs, allowance);

    if (pool->overcommit > overcommit)
        kernel_set_overcommit(&grower->writer->kernel, pool, overcommit);
    return resize(grower->writer, pool, node, pages);
}

/* Surplus pages are there already, so keeping them costs nothing and cannot wait. */
static void keep_surplus(Grower *grower)
{
    const Pool *pool = grower->pool;
    uint64_t pages = MIN(grower->goal.pages, pool->total);

    if (pages > pool_persistent(pool) && !raise_by(grower, pages - pool_persistent(pool), ALL_NODES, pages))
        grower->stop = STOP_REFUSED;
}

/* Raises a node's `count`, or the whole pool's, to `pages`. False if it fell short. */
static bool raise_in_steps(Grower *grower, int node, const uint64_t *count, uint64_t pages)
{
    while (*count < pages) {
        uint64_t step = MIN(pages - *count, pool_step(grower->pool)), next = *count + step;
        if (is_over(grower))
            return false;
        if (!leaves_enough(grower, step))
            grower->stop = STOP_KEEP_AVAILABLE;
        else if (!raise_by(grower, step + grower->pool->surplus, node, next))
            grower->stop = STOP_REFUSED;
        notify(grower, NOTICE_PROGRESS, LOG_DEBUG, "");
        if (*count < next)
            return false;
    }
    return true;
}

static void try_once(Grower *grower)
{
    Pool *pool = grower->pool;
    NodeSet nodes = grower->goal.nodes, tried = 0;

    /* At each try, since a server may make pages on demand while the pool grows. */
    keep_surplus(grower);
    if (!goes_by_node(pool, nodes)) {
        raise_in_steps(grower, ALL_NODES, &pool->total, grower->goal.pages);
        return;
    }
    /* A node that falls short drops out, and the others share what it lacks. */
    while (nodes != tried && !is_over(grower)) {
        uint64_t shares[NODES_MAX];
        tried = nodes;
        spread_change(pool, nodes, grower->goal.pages, shares);
        for (size_t i = 0; i < pool->node_count; i++)
            if (!raise_in_steps(grower, (int)pool->nodes[i].id, &pool->nodes[i].total, shares[i]))
                nodes &= ~(UINT64_C(1) << pool->nodes[i].id);
    }
}

/* Each write reclaims and compacts a little by itself, so plain retries gain too. */
static void retry_after(Grower *grower, const char *what, int (*prepare)(Kernel *))
{
    Pool *pool = grower->pool;
    uint64_t before = pool->total;

    if (is_over(grower))
        return;
    int r = prepare ? prepare(&grower->writer->kernel) : 0;
    for (int tries = 0, fruitless = 0;
         r == 0 && tries < RETRIES_MAX && fruitless < FRUITLESS_RETRIES_MAX && !is_over(grower); tries++) {
        uint64_t last = pool->total;
        try_once(grower);
        fruitless = pool->total > last ? 0 : fruitless + 1;
    }

    Path result = r < 0 ? path_format("failed (%s)", strerror(-r))
                        : path_format("gained %" PRIu64, size_sub(pool->total, before));
    notify(grower, NOTICE_STEP, LOG_NOTICE,
           PATH("%s pool: %s %s; at %" PRIu64 " of %" PRIu64 " pages", SIZE(pool->page_bytes), what,
                result.text, pool->total, grower->goal.pages));
}

static int drop_and_compact(Kernel *kernel)
{
    int r = kernel_drop_page_cache(kernel);
    if (r == 0)
        kernel_compact(kernel);
    return r;
}

Stop pool_grow(Writer *writer, Pool *pool, GrowthGoal goal)
{
    Grower grower = { writer, pool, goal, STOP_DONE };

    try_once(&grower);
    retry_after(&grower, "trying again", NULL);
    retry_after(&grower, "compacting memory", kernel_compact);
    if (goal.may_drop_caches)
        retry_after(&grower, "dropping clean page cache", drop_and_compact);

    if (pool_persistent(pool) >= goal.pages)
        return STOP_DONE;
    return is_over(&grower) ? grower.stop : STOP_NO_MEMORY;
}

static void lower_by_node(Writer *writer, Pool *pool, NodeSet first, uint64_t target)
{
    uint64_t shares[NODES_MAX];

    spread_change(pool, first, target, shares);
    for (size_t i = 0; i < pool->node_count && !pool->surplus; i++)
        if (shares[i] < pool->nodes[i].total)
            resize(writer, pool, (int)pool->nodes[i].id, shares[i]);
}

bool pool_shrink(Writer *writer, Pool *pool, uint64_t target, NodeSet nodes, uint64_t misplaced)
{
    uint64_t surplus = MAX(pool->surplus, size_sub(pool_in_use(pool), target)),
             before = pool_persistent(pool);

    if (goes_by_node(pool, nodes) && !surplus) {
        lower_by_node(writer, pool, ~nodes, MAX(target, size_sub(pool->total, misplaced)));
        lower_by_node(writer, pool, nodes, target);
    }
    if (pool_persistent(pool) > target && !resize(writer, pool, ALL_NODES, target))
        return false;

    /* Someone mapped pages since we looked; as surplus they would be lost at its next restart. */
    if (pool->surplus > surplus)
        return resize(writer, pool, ALL_NODES, MIN(pool->total - surplus, before));
    return pool_persistent(pool) <= target;
}
