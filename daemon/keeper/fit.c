/* Would this allocation get huge pages now? */
#include "base/cgroup.h"
#include "base/file.h"
#include "keeper/round.h"
#include "postgres/json.h"

typedef struct {
    size_t pool;
    uint64_t pages;
    uint64_t own_pages; /* mapped now, and freed before it allocates */
    int own_record;     /* whose grant is no claim against it */
    uid_t uid;          /* nor are this user's loans */
    pid_t pid;          /* whose cgroup and cpuset count, or 0 */
    NodeSet nodes;      /* 0: all */
} Allocation;

static uint64_t claims_against(const State *state, const Allocation *allocation)
{
    uint64_t claimed = 0;

    for (size_t i = 0; i < state->count; i++) {
        const Record *record = &state->records[i];
        bool counts = record->kind == DEMAND_CLUSTER ||
                      (record->kind == DEMAND_LOAN && record->until_usec > now_usec() &&
                       (record->owner.uid != allocation->uid || allocation->own_record != NO_RECORD));
        if (counts && (int)i != allocation->own_record)
            claimed = size_add(
                claimed, size_sub(record->grant.in[allocation->pool], record->mapped.in[allocation->pool]));
    }
    return claimed;
}

static PoolNode nodes_sum(const Pool *pool, const Allocation *allocation)
{
    PoolNode sum = { 0 };

    if (pool->node_count < 2)
        return (PoolNode){ .total = pool->total, .free = pool->free };
    NodeSet nodes = (allocation->nodes ? allocation->nodes : NODES_ALL) &
                    (allocation->pid ? process_nodes(allocation->pid) : NODES_ALL);
    FOR_EACH(node, pool->nodes, pool->node_count)
        if (nodes_have(nodes, node->id)) {
            sum.total += node->total;
            sum.free += node->free;
        }
    return sum;
}

static Fit fit_judge(const Host *host, const State *state, const Allocation *allocation)
{
    const Pool *pool = &host->pools[allocation->pool];
    uint64_t pages = allocation->pages, claimed = claims_against(state, allocation);
    PoolNode local = nodes_sum(pool, allocation);
    Fit fit = { .available = MIN(pool_available(pool), local.free) };
    Path need = path_format("needs %" PRIu64 " pages of %s", pages, SIZE(pool->page_bytes));

    fit.unclaimed = MIN(size_sub(pool_available(pool), claimed), local.free);
    /* Freed pages pay off the surplus before they return to the pool. */
    uint64_t usable =
        size_sub(pool_available(pool), claimed) + size_sub(allocation->own_pages, pool->surplus);
    uint64_t usable_locally = MIN(local.free + allocation->own_pages, local.total);

    CgroupLimit limit = { .limit_bytes = UINT64_MAX, .room_bytes = UINT64_MAX };
    if (allocation->pid)
        limit = cgroup_limit(tree_root(), allocation->pid, pool->page_bytes);
    uint64_t allowed = MIN(limit.room_bytes / pool->page_bytes + allocation->own_pages,
                           limit.limit_bytes / pool->page_bytes);

    if (pages > allowed)
        fit.reason = reason_make("cgroup-limit", "%s (%s), but %s leaves %s; raise that limit", need.text,
                                 SIZE(size_mul(pages, pool->page_bytes)), limit.file,
                                 SIZE(allowed * pool->page_bytes));
    else if (pages > usable)
        fit.reason =
            reason_make("pool-short", "%s, but the pool has %" PRIu64 " for it%s", need.text, usable,
                        claimed && pool_available(pool) ? PATH(" (%" PRIu64 " more are granted to others)",
                                                               MIN(claimed, pool_available(pool)))
                                                        : "");
    else if (pages > usable_locally)
        fit.reason = reason_make("numa-short",
                                 "%s, but the NUMA nodes that it may use have %" PRIu64
                                 "; bind it to more nodes, or set `nodes` to its own",
                                 need.text, usable_locally);
    fit.fits = !fit.reason.id;
    return fit;
}

static json_t *answer_json(const Fit *fit, bool is_sized, uint64_t pages, uint64_t page_bytes)
{
    return json_pack("{sb so so so so so so}", "fits", fit->fits, "pages", json_count_if(is_sized, pages),
                     "page_bytes", json_count_if(page_bytes, page_bytes), "available",
                     json_count(fit->available), "unclaimed", json_count(fit->unclaimed), "reason_id",
                     json_text(fit->reason.id), "reason", json_text(fit->reason.words.text));
}

/* `refusal` is why a reservation was not made, or NULL. */
json_t *answer_for_size(const Host *host, const State *state, const Request *request, const Reason *refusal)
{
    int pool = host_find_pool(host, request->page_bytes);
    if (pool < 0) {
        Fit fit = { .reason =
                        reason_make("no-page-size", "this kernel has no huge pages%s",
                                    request->page_bytes ? PATH(" of %s", SIZE(request->page_bytes)) : "") };
        return answer_json(&fit, false, 0, request->page_bytes);
    }

    uint64_t page_bytes = host->pools[pool].page_bytes;
    Allocation allocation = {
        (size_t)pool,  pages_for(request->size_bytes, page_bytes), 0, NO_RECORD, request->uid, request->pid,
        request->nodes
    };
    Fit fit = fit_judge(host, state, &allocation);
    if (refusal && refusal->id) {
        fit.fits = false;
        fit.reason = *refusal;
    }
    return answer_json(&fit, true, allocation.pages, page_bytes);
}

/* A stopped cluster has no cgroup yet; its caller, as a unit's ExecStartPre=, is in the one that it will get.
 */
Fit cluster_fit(const Round *round, const Cluster *cluster, const Request *caller)
{
    const Usage *usage = &cluster->site.usage;
    int pool = host_find_pool(&round->host, cluster->size.memory.page_bytes);
    if (pool < 0)
        return (Fit){ .reason = cluster_reason(round, cluster) };

    Allocation allocation = {
        .pool = (size_t)pool,
        .pages = cluster_pages(round, cluster),
        .own_pages = cluster_mapped(round, cluster).in[pool],
        .own_record = cluster->record,
        .uid = cluster->owner.uid,
        .pid = usage->pid || !caller ? usage->pid : caller->pid,
        .nodes = usage->pid || !caller ? usage->nodes : caller->nodes,
    };
    if (cluster == round->asked && round->asked_by_itself)
        allocation.pages = pages_for(round->request->size_bytes, round->host.pools[pool].page_bytes);
    Fit fit = fit_judge(&round->host, &round->state, &allocation);
    bool lacks_pages = !fit.fits && text_equal(fit.reason.id, "pool-short");
    if (allocation.pages && !lacks_pages)
        return fit;

    /* The plan knows why the pool is short, or why the cluster will not use it. */
    Reason reason = cluster_reason(round, cluster);
    if (cluster_skip(round, cluster) == WANTS_PAGES &&
        round->plan.demands[cluster->record].shortfall == SHORT_NONE) {
        bool kernel_was_short = round->state.records[cluster->record].shortfall == SHORT_KERNEL;
        reason = kernel_was_short
                     ? shortfall_reason(round, &round->plan.demands[cluster->record], SHORT_KERNEL, "")
                     : reason_make(fit.reason.id, "%s; run `hugekeep apply`", fit.reason.words.text);
    }
    fit.fits = false;
    fit.reason = reason;
    return fit;
}

json_t *answer_for_cluster(const Round *round, const Cluster *cluster)
{
    Fit fit = cluster_fit(round, cluster, round->request);
    int pool = host_find_pool(&round->host, cluster->size.memory.page_bytes);
    bool is_sized = cluster->size.sizing != SIZING_NONE && pool >= 0;

    return answer_json(&fit, is_sized, cluster_pages(round, cluster),
                       is_sized ? round->host.pools[pool].page_bytes : 0);
}

json_t *answer_quickly(const Host *host, const char *runtime_directory, const Request *request)
{
    CLEANUP(state_free) State state = { 0 };

    if (request->cluster[0] || request->data_directory[0] || process_is_postgres(request->pid))
        return NULL;

    /* While the same number of pages is in use, no cluster has started or stopped. */
    state_load(&(Places){ .runtime_directory = runtime_directory }, host, &state, NULL);
    int pool = host_find_pool(host, request->page_bytes);
    if (pool >= 0 && (!state.has_account || state.in_use.in[pool] != pool_in_use(&host->pools[pool])))
        return NULL;
    return answer_for_size(host, &state, request, NULL);
}
