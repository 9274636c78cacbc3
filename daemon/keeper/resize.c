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
    Stop stop; /* why the growth has to end; STOP_DONE while nothing has stopped it */
} Grower;

static bool resize(Writer *writer, Pool *pool, int node, uint64_t pages)
{
    int r = kernel_resize_pool(&writer->kernel, pool, node, pages);

    /* The write may be interrupted by a signal, or lack memory for the kernel's own bookkeeping. Neither
     * is a refusal: the pool has only grown by less than was asked, which the read-back shows. */
    if (r < 0 && r != -EINTR && r != -ENOMEM) {
        writer_refused(writer, kernel_pool_path(pool->page_bytes, node).text, r);
        return false;
    }
    return true;
}

/* Whether the pool has to be resized node by node, which is so if `nodes` leaves out any of its nodes.
 * Otherwise one write to the whole pool is better: the kernel spreads the pages itself, and makes up on
 * other nodes for one that lacks memory. */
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

/* Whether this many more pages still leave the host as much available memory as the config's keep_available
 * asks for. The plan has checked that already, but other processes have gone on allocating since. */
static bool leaves_enough(const Grower *grower, uint64_t pages)
{
    uint64_t available_bytes = 0;

    kernel_read_available(grower->writer->inner, &available_bytes);
    return size_sub(available_bytes, grower->goal.keep_bytes) >= size_mul(pages, grower->pool->page_bytes);
}

static void notify(const Grower *grower, NoticeKind kind, int level, const char *text)
{
    const Pool *pool = grower->pool;
    writer_notify(grower->writer, &(Notice){ kind, level, text, NULL, pool->page_bytes, pool->total,
                                             grower->goal.pages, NULL });
}

/* Writes `pages` as the size of the pool or of one node, which adds `more` permanent pages. If the larger
 * pool and the open allowance together would pass the limits, the allowance is lowered first. */
static bool raise_by(Grower *grower, uint64_t more, int node, uint64_t pages)
{
    Pool *pool = grower->pool;
    uint64_t allowance = size_sub(grower->goal.reach, pool_persistent(pool) + more);
    uint64_t overcommit = size_add(grower->goal.overcommit_theirs, allowance);

    if (pool->overcommit > overcommit)
        kernel_set_overcommit(&grower->writer->kernel, pool, overcommit);
    return resize(grower->writer, pool, node, pages);
}

/* Makes the pool's surplus pages permanent, up to the goal. They exist already, so this costs no memory
 * and needs no check. It comes before any other growth, since the kernel frees surplus pages as soon as
 * their server stops. */
static void keep_surplus(Grower *grower)
{
    const Pool *pool = grower->pool;
    uint64_t pages = MIN(grower->goal.pages, pool->total);

    if (pages > pool_persistent(pool) && !raise_by(grower, pages - pool_persistent(pool), ALL_NODES, pages))
        grower->stop = STOP_REFUSED;
}

/* Raises one node, or with ALL_NODES the whole pool, to `pages`. `count` points at that node's or the
 * pool's total, which each write reads back. The steps are small, so that the available memory, the
 * deadline and a signal are heeded in between. Returns false if it fell short. */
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

    /* Surplus pages are made permanent at every try, since a server may have had more made on demand while
     * the pool grew. */
    keep_surplus(grower);
    if (!goes_by_node(pool, nodes)) {
        raise_in_steps(grower, ALL_NODES, &pool->total, grower->goal.pages);
        return;
    }
    /* A node that cannot supply its share drops out, and the next round shares what is lacking among the
     * other nodes. */
    while (nodes != tried && !is_over(grower)) {
        uint64_t shares[NODES_MAX];
        tried = nodes;
        spread_change(pool, nodes, grower->goal.pages, shares);
        for (size_t i = 0; i < pool->node_count; i++)
            if (!raise_in_steps(grower, (int)pool->nodes[i].id, &pool->nodes[i].total, shares[i]))
                nodes &= ~(UINT64_C(1) << pool->nodes[i].id);
    }
}

/* If the pool is still short, applies one remedy, `prepare`, and tries again until a few tries in a row
 * gain nothing. Then it logs what that gained. `prepare` may be NULL, since each write makes the kernel
 * reclaim and compact a little, and so mere retries gain pages too. */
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

    Message result = r < 0 ? message_format("failed (%s)", strerror(-r))
                           : message_format("gained %" PRIu64, size_sub(pool->total, before));
    notify(grower, NOTICE_STEP, LOG_NOTICE,
           MESSAGE("the kernel gave too few pages of %s; %s %s, and the pool has %" PRIu64 " of %" PRIu64,
                   SIZE(pool->page_bytes), what, result.text, pool->total, grower->goal.pages));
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

    /* More surplus than expected means that some process mapped pages after the plan was made, and the
     * pool is now below what is in use. The kernel would free those pages when that process restarts, so
     * the pool is raised again to cover them. */
    if (pool->surplus > surplus)
        return resize(writer, pool, ALL_NODES, MIN(pool->total - surplus, before));
    return pool_persistent(pool) <= target;
}

void pool_free_surplus(Writer *writer, Pool *pool, uint64_t pages)
{
    uint64_t size = pool_persistent(pool);

    /* Lowering the pool's size frees only permanent pages, and no surplus ones. So the size is first raised
     * by `pages`, which makes that many surplus pages permanent, and is then set back, which frees them. */
    if (resize(writer, pool, ALL_NODES, size + pages))
        resize(writer, pool, ALL_NODES, size);
}
