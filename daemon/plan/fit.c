#include "plan/fit.h"

#include "plan/needs.h"

/* One pool's pages, as they are handed out. */
typedef struct {
    uint64_t spare;       /* available, and not handed out yet */
    uint64_t surplus;     /* freed pages pay this off before they return to the pool */
    uint64_t for_reserve; /* used or asked for by others, which is what a reserve is there for */
} Stock;

/* Each goes through all demands before the next begins. */
typedef enum {
    WHOLE_GRANTS, /* first those whose grant is enough, */
    OTHER_GRANTS, /* then what is kept for the rest, */
    NO_GRANT,     /* and then what is no one's, to whom it makes whole */
    STAGES
} Stage;

static uint64_t need_in(const Demand *demand, size_t p)
{
    return demand->pool == p ? demand->pages : 0;
}

/* What it has without taking from the spare pages. */
static uint64_t in_use_by(const Stock *stock, const Demand *demand, size_t p)
{
    if (demand->kind == CONSUMER_RESERVE)
        return MIN(stock->for_reserve, need_in(demand, p));
    return demand->mapped.in[p];
}

/* A grant is its holder's also where it is too small, or larger than the need. */
static void set_grant_aside(Stock *stock, const Demand *demand, Cover *cover, size_t p)
{
    uint64_t has = MAX(in_use_by(stock, demand, p), cover->covered ? need_in(demand, p) : 0);
    uint64_t rest = MIN(size_sub(demand->held.in[p], has), stock->spare);

    stock->spare -= rest;
    if (demand->pool == p)
        cover->unclaimed += rest;
}

static void cover_need(Stock *stock, const Demand *demand, Stage stage, Cover *cover, size_t p)
{
    if (demand->pool != p || cover->covered)
        return;

    /* A restart frees its pages, but those that are surplus leave the pool. */
    uint64_t own = in_use_by(stock, demand, p);
    if (demand->kind != CONSUMER_RESERVE)
        own = size_sub(own, stock->surplus);
    uint64_t lacking = size_sub(demand->pages, own + cover->unclaimed);

    cover->usable = own + cover->unclaimed + stock->spare;
    if (!demand->pages || lacking > stock->spare ||
        (stage == WHOLE_GRANTS && demand->held.in[p] < demand->pages))
        return;
    cover->covered = true;
    cover->unclaimed += lacking;
    stock->spare -= lacking;
    if (demand->kind == CONSUMER_ALLOCATION)
        stock->for_reserve += lacking;
    else if (demand->kind == CONSUMER_RESERVE)
        stock->for_reserve -= own;
}

static void hand_out(Stock *stock, const Demand *demand, Stage stage, Cover *cover, size_t p)
{
    if (stage == OTHER_GRANTS)
        set_grant_aside(stock, demand, cover, p);
    else
        cover_need(stock, demand, stage, cover, p);
}

Cover *fit_cover(const Host *host, const Pages *sizes, const Pages *others, Demand *demands, size_t count)
{
    static const ConsumerKind order[] = { CONSUMER_CLUSTER, CONSUMER_ALLOCATION, CONSUMER_RESERVE };
    AUTO_FREE Demand **ranked = demands_rank(demands, count);
    Cover *covers = must(calloc(count + 1, sizeof *covers));

    for (size_t p = 0; p < host->pool_count; p++) {
        const Pool *pool = &host->pools[p];
        /* Raising a pool makes its surplus pages permanent before it adds any. */
        uint64_t surplus = size_sub(pool->surplus, size_sub(sizes->in[p], pool_persistent(pool)));
        /* Those that are unused go as soon as anything is freed, so no one can count on them. */
        surplus = MIN(surplus, size_sub(pool_in_use(pool), sizes->in[p]));
        Stock stock = { size_sub(sizes->in[p], pool_in_use(pool)), surplus, others->in[p] };

        for (Stage stage = 0; stage < STAGES; stage++)
            FOR_EACH(kind, order, ARRAY_SIZE(order))
                FOR_EACH(demand, ranked, count)
                    if ((*demand)->kind == *kind)
                        hand_out(&stock, *demand, stage, &covers[*demand - demands], p);
        for (size_t i = 0; i < count; i++)
            covers[i].unclaimed += demands[i].pool == p ? stock.spare : 0;
    }
    return covers;
}

static PoolNode sum_of_nodes(const Pool *pool, NodeSet nodes)
{
    PoolNode sum = { 0 };

    if (pool->node_count < 2 || !nodes)
        return (PoolNode){ .total = pool->total, .free = pool->free };
    FOR_EACH(node, pool->nodes, pool->node_count)
        if (nodes_have(nodes, node->id)) {
            sum.total += node->total;
            sum.free += node->free;
        }
    return sum;
}

static uint64_t allowed_by_cgroup(const Attempt *attempt, uint64_t page_bytes)
{
    const CgroupLimit *cgroup = attempt->cgroup;

    if (!cgroup || cgroup->limit_bytes == UINT64_MAX)
        return UINT64_MAX;
    uint64_t others_bytes = size_sub(cgroup->used_bytes, attempt->own_pages * page_bytes);
    return size_sub(cgroup->limit_bytes, others_bytes) / page_bytes;
}

Fit fit_attempt(const Host *host, const Attempt *attempt)
{
    const Pool *pool = &host->pools[attempt->pool];
    PoolNode local = sum_of_nodes(pool, attempt->nodes);
    uint64_t pages = attempt->pages, allowed = allowed_by_cgroup(attempt, pool->page_bytes);
    uint64_t usable_locally = MIN(local.free + attempt->own_pages, local.total);
    uint64_t claimed = size_sub(pool_available(pool), attempt->cover.unclaimed);
    Fit fit = { .available = MIN(pool_available(pool), local.free),
                .unclaimed = MIN(attempt->cover.unclaimed, local.free),
                .lacking = size_sub(pages, attempt->cover.usable) };

    fit.fits = pages <= allowed && pages <= attempt->cover.usable && pages <= usable_locally;
    if (fit.fits)
        return fit;

    Path need = path_format("needs %" PRIu64 " pages of %s", pages, SIZE(pool->page_bytes));
    if (pages > allowed)
        fit.reason = reason_make(REASON_CGROUP_LIMIT, "Raise that limit.", "%s (%s), but %s leaves %s",
                                 need.text, SIZE(size_mul(pages, pool->page_bytes)), attempt->cgroup->file,
                                 SIZE(allowed * pool->page_bytes));
    else if (pages > attempt->cover.usable)
        fit.reason =
            reason_make(REASON_POOL_SHORT, "", "%s, but the pool has %" PRIu64 " for it%s", need.text,
                        attempt->cover.usable,
                        claimed ? PATH(" (%" PRIu64 " more are set aside for others)", claimed) : "");
    else
        fit.reason =
            reason_make(REASON_NUMA_SHORT, "Bind it to more nodes, or set `nodes` to its own.",
                        "%s, but the NUMA nodes that it may use have %" PRIu64, need.text, usable_locally);
    return fit;
}

Fit fit_request(const Host *host, const State *state, const Request *request)
{
    int p = host_find_pool(host, request->page_bytes);
    if (p < 0)
        return (Fit){ .reason = needs_no_such_pool(host, request->page_bytes, CONSUMER_ALLOCATION) };

    uint64_t unclaimed = pool_available(&host->pools[p]);
    FOR_EACH_IN(record, state->records) {
        const Identity *identity = &record->identity;
        bool is_strangers = identity->kind == CONSUMER_ALLOCATION && record->until_usec > host->now_usec &&
                            identity->owner.uid != request->caller.uid;
        if (identity->kind == CONSUMER_CLUSTER || is_strangers)
            unclaimed = size_sub(unclaimed, size_sub(record->grant.in[p], record->mapped.in[p]));
    }
    Attempt attempt = { .pool = (size_t)p,
                        .pages = pages_for(request->size_bytes, host->pools[p].page_bytes),
                        .cover = { .usable = unclaimed, .unclaimed = unclaimed },
                        .cgroup = &request->cgroups[p],
                        .nodes = request->nodes };
    return fit_attempt(host, &attempt);
}
