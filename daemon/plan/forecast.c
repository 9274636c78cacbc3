/* What a cluster's next start would come to, if it began now and asked no one for pages. This goes by what
 * the kernel would do, and not by the grants: the kernel gives a server any free page, also a neighbour's. */
#include "plan/steps.h"

/* Whether the kernel would let the server map its segment from the pool, and how. */
static NextStart map_from_pool(const Host *host, const Attempt *attempt)
{
    const Pool *pool = &host->pools[attempt->pool];
    /* A running server frees its own pages when it restarts. But while the pool has surplus pages, the kernel
     * releases freed pages instead of keeping them in the pool. */
    uint64_t taken_back = MIN(attempt->own_pages, pool->surplus);
    uint64_t free_pages = pool_available(pool) + attempt->own_pages - taken_back;
    uint64_t demand_pages = size_sub(pool->overcommit, pool->surplus - taken_back);

    if (attempt->pages <= MIN(free_pages, fit_usable_on_nodes(pool, attempt)))
        return NEXT_START_POOL;
    if (fit_may_use_demand(host, attempt) && attempt->pages <= size_add(free_pages, demand_pages))
        return NEXT_START_ON_DEMAND;
    return NEXT_START_NO_POOL;
}

static NextStart try_pool(const Host *host, const Attempt *attempt, const Fit *fit)
{
    if (fit->fits)
        return NEXT_START_POOL;
    if (fit->on_demand)
        return NEXT_START_ON_DEMAND;

    NextStart mapped = map_from_pool(host, attempt);
    if (fit->reason.id != REASON_CGROUP_LIMIT || mapped == NEXT_START_NO_POOL)
        return mapped;
    /* Most cgroup limits let the mapping succeed, and kill the server once it touches too many pages. */
    return attempt->cgroup->fails_cleanly ? NEXT_START_NO_POOL : NEXT_START_FAILS;
}

/* Whether the server could map its segment on small pages instead. The kernel's overcommit check
 * (vm.overcommit_memory) refuses that too if the segment is too large. */
static bool fits_small_pages(const Host *host, const Verdict *verdict)
{
    uint64_t bytes = verdict->size.segment_bytes;

    if (!host->strict_overcommit)
        return bytes <= host->largest_mapping_bytes;
    uint64_t committed = size_sub(host->committed_bytes, verdict->consumer->usage.ordinary_bytes);
    return size_add(committed, bytes) <= host->commit_limit_bytes;
}

NextStart forecast_next_start(const Host *host, const Verdict *verdict, const Attempt *attempt,
                              const Fit *fit)
{
    const Size *size = &verdict->size;

    if (size->start_fails)
        return NEXT_START_FAILS;
    /* The outcome is unknown if the cluster has no size, or only a remembered one while its config has an
     * error. The config has then changed since that size was found. */
    if (size->sizing == SIZING_NONE ||
        (size->sizing == SIZING_LAST && size->problem.id == REASON_CONFIG_ERROR))
        return NEXT_START_UNKNOWN;

    NextStart outcome = attempt->pages ? try_pool(host, attempt, fit) : NEXT_START_NO_POOL;
    if (outcome != NEXT_START_NO_POOL)
        return outcome;
    if (size->memory.huge_pages == HUGE_PAGES_ON || !fits_small_pages(host, verdict))
        return NEXT_START_FAILS;
    return NEXT_START_NO_POOL;
}
