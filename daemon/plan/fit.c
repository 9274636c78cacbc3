/* Does it fit? The one answer to that, for the pools as they are and as they will be: rule 11. */
#include "plan/plan.h"
#include "plan/steps.h"

static uint64_t need_of(const Verdict *verdict, const CoverQuery *query)
{
    return query->counts_dormant && verdict_may_start(verdict) ? verdict->pages : verdict->need;
}

/* Divides pools of fixed sizes among the consumers, and leaves the result in `tally`. Mapped pages come first
 * (FIXED). Then come the needs that are no larger than their consumer's grant (PROMISED), and then the rest
 * of each grant (SPARE). Pages that are left go to the needs that exceed their grant, each of which is met in
 * full or not at all. */
static void hand_out(Tally *tally, const CoverQuery *query)
{
    const Verdicts *verdicts = tally->verdicts;
    CLEANUP(claims_free) Claims granted = { 0 };
    CLEANUP(claims_free) Claims ungranted = { 0 };

    FOR_EACH_IN(verdict, *verdicts) {
        const Pages *grant = query->shares ? &query->shares[verdict - verdicts->items].held : &verdict->grant;
        Claim need = { TIER_PROMISED, verdict, verdict->pool, .pages = need_of(verdict, query) };
        if (!verdict_is_managed(verdict))
            continue;
        claims_add(need.pages <= grant->in[verdict->pool] ? &granted : &ungranted, need);
        for (size_t p = 0; p < tally->conditions->host->pool_count; p++) {
            uint64_t fixed = MAX(verdict->mapped.in[p], verdict->is_about_to_map ? grant->in[p] : 0);
            claims_add(&granted, (Claim){ TIER_FIXED, verdict, p, .pages = fixed });
            claims_add(&granted,
                       (Claim){ TIER_SPARE, verdict, p, .pages = grant->in[p], .accepts_fewer = true });
        }
    }
    claims_sort(&granted);
    claims_sort(&ungranted);
    weigh_for_pools(tally, &granted);
    weigh_for_pools(tally, &ungranted);
}

/* The pages that a consumer's next start can use: its own, and those that are no one's. `cap` is the pool's
 * size without its surplus pages, which the kernel takes back from the pages that a restart frees. So with
 * surplus pages in the pool, the result can be less than what the consumer has now. */
static uint64_t find_usable(const Tally *tally, const Verdict *verdict)
{
    size_t p = verdict->pool;
    uint64_t own = MAX(tally_share(tally, verdict)->held.in[p], verdict->mapped.in[p]);
    uint64_t clusters = tally->held[CONSUMER_CLUSTER].in[p], taken = tally_claimed(tally, p);

    /* A [reserve] sets pages aside for others and for allocations to use. So what those two use is not
     * subtracted from what a reserve can have, and a reserve's pages are not subtracted from what an
     * allocation can have. */
    if (verdict_kind(verdict) == CONSUMER_RESERVE)
        taken = clusters + tally->held[CONSUMER_RESERVE].in[p];
    if (verdict_kind(verdict) == CONSUMER_ALLOCATION)
        taken = clusters + tally->bounds[p].others + tally->held[CONSUMER_ALLOCATION].in[p];
    return size_sub(size_add(tally->bounds[p].cap, own), taken);
}

Cover *fit_cover(const Verdicts *verdicts, const Conditions *conditions, CoverQuery query)
{
    CLEANUP(tally_free) Tally tally = tally_for_sizes(verdicts, conditions, &query.sizes);
    Cover *covers = must(calloc(verdicts->count + 1, sizeof *covers));

    hand_out(&tally, &query);
    for (size_t i = 0; i < verdicts->count; i++) {
        const Verdict *verdict = &verdicts->items[i];
        uint64_t need = need_of(verdict, &query), usable = find_usable(&tally, verdict);
        covers[i] = (Cover){ .held = tally.shares[i].held,
                             .usable = usable,
                             .unclaimed = size_sub(usable, verdict->mapped.in[verdict->pool]),
                             .covered = need && need <= MIN(usable, tally.shares[i].held.in[verdict->pool]) };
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

uint64_t fit_usable_on_nodes(const Pool *pool, const Attempt *attempt)
{
    PoolNode local = sum_of_nodes(pool, attempt->nodes);

    return MIN(local.free + attempt->own_pages, local.total);
}

/* The kernel makes pages on demand on the NUMA node where the process happens to run, and then refuses the
 * mapping if the process is bound to another. */
bool fit_may_use_demand(const Host *host, const Attempt *attempt)
{
    return host->pools[attempt->pool].overcommit && !host_is_bound(host, attempt->nodes);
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
    uint64_t usable_locally = fit_usable_on_nodes(pool, attempt);
    uint64_t claimed = size_sub(pool_available(pool), attempt->cover.unclaimed);
    Fit fit = { .available = MIN(pool_available(pool), local.free),
                .unclaimed = MIN(attempt->cover.unclaimed, local.free),
                .lacking = size_sub(pages, attempt->cover.usable) };

    fit.fits = pages <= allowed && pages <= attempt->cover.usable && pages <= usable_locally;
    if (fit.fits)
        return fit;

    Message need = message_format("needs %s", PAGES(pages, pool->page_bytes));
    if (pages > allowed)
        fit.reason = reason_make(
            REASON_CGROUP_LIMIT,
            MESSAGE("Raise that limit by %s or more, in the unit (MemoryMax=) or the container that sets it.",
                    SIZE(size_mul(pages - allowed, pool->page_bytes))),
            "%s (%s), but the control group's limit in %s leaves %s", need.text,
            SIZE(size_mul(pages, pool->page_bytes)), attempt->cgroup->file, SIZE(allowed * pool->page_bytes));
    else if (pages > attempt->cover.usable)
        fit.reason = reason_make(REASON_POOL_SHORT, "", "%s, but the pool has %" PRIu64 " for it%s",
                                 need.text, attempt->cover.usable,
                                 claimed ? MESSAGE(" (and %" PRIu64 " set aside for others)", claimed) : "");
    else
        fit.reason = reason_make(
            REASON_NUMA_SHORT,
            "Let it use more nodes, or name its own with `nodes =` under [pool] in hugekeep.conf.",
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
