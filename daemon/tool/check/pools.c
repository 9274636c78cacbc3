/* Findings on the pools as a whole, and on the reserves. */
#include "tool/check/checks.h"

/* Over all pools. */
typedef struct {
    uint64_t total_bytes, needed_bytes, idle_bytes;
} Sums;

static Sums sum_pools(const Report *report)
{
    Sums sums = { 0 };

    FOR_EACH_IN(pool, report->pools) {
        sums.total_bytes = size_add(sums.total_bytes, size_mul(pool->total, pool->page_bytes));
        sums.needed_bytes = size_add(sums.needed_bytes, size_mul(pool->needed.value, pool->page_bytes));
        sums.idle_bytes = size_add(sums.idle_bytes, size_mul(pool->idle.value, pool->page_bytes));
    }
    return sums;
}

/* Whether every place where a cluster could be was looked at. If not, the pages of a cluster that was missed
 * look idle, and the advice to give them back would keep it from starting. */
static bool all_were_seen(const Report *report)
{
    FOR_EACH_IN(problem, report->problems)
        if (problem->id != REASON_AMBIGUOUS_CONFIG)
            return false;
    return true;
}

static void find_reserve_short(Findings *findings, const ReserveReport *reserve)
{
    if (!reserve->granted)
        findings_add(findings, FINDING_RESERVE_SHORT, SEVERITY_WARNING, NULL,
                     text_format("[reserve %s]: %s", reserve->name, reserve->reason.cause),
                     remedy_of(&reserve->reason));
}

static char *remedy_for_idle_pages(const PoolReport *pool, const char *config_file)
{
    bool are_ours = pool->inherited.value <= size_sub(pool->total, pool->idle.value);

    if (are_ours)
        return text_copy("Run " RUN_APPLY " to give it back.");
    return text_format(
        "hugekeep did not add them. To give them back, set `adopt = yes` under [pool] in %s and "
        "run " RUN_APPLY ". If something else needs them, give it a [reserve NAME] section there.",
        config_file);
}

/* Say that a cluster needs 100 pages, and another program holds 30 of them. The other 70 look idle, but the
 * cluster needs them once that program is gone, so they are not reported. */
static bool waits_for_holder(const Report *report, const PoolReport *pool)
{
    FOR_EACH_IN(cluster, report->clusters)
        if (cluster->page_bytes.value == pool->page_bytes && holders_are_to_blame(report, cluster))
            return true;
    return false;
}

static void find_idle_pages(Findings *findings, const Report *report, const PoolReport *pool,
                            const char *config_file)
{
    uint64_t idle = size_sub(pool->idle.value, pool->returning.value);

    if (idle && !waits_for_holder(report, pool))
        findings_add(
            findings, FINDING_IDLE_PAGES, SEVERITY_WARNING, NULL,
            text_format(
                "%s of memory is lost to the host: the pool has %s that nothing uses and no cluster needs",
                SIZE(size_mul(idle, pool->page_bytes)), PAGES(idle, pool->page_bytes)),
            remedy_for_idle_pages(pool, config_file));
}

static bool commit_limit_holds_back(const Report *report)
{
    FOR_EACH_IN(cluster, report->clusters)
        if (next_start_is_short_for(cluster, REASON_COMMIT_LIMIT))
            return true;
    FOR_EACH_IN(reserve, report->reserves)
        if (!reserve->granted && reserve->reason.id == REASON_COMMIT_LIMIT)
            return true;
    return false;
}

static void find_commit_limit(Findings *findings, const Report *report, const Sums *sums)
{
    const MemoryReport *memory = &report->memory;
    uint64_t limit = memory->commit_limit_bytes.value, committed = memory->committed_bytes.value;
    uint64_t left = size_sub(limit, committed), pools = MAX(sums->total_bytes, sums->needed_bytes);
    bool holds_back = commit_limit_holds_back(report);

    if (!memory->commit_limit_bytes.known || !pools || (!holds_back && left >= memory->keep_available_bytes))
        return;

    /* The remedy is a fixed limit, which unlike overcommit_ratio does not shrink as the pools grow: all the
     * memory outside the pools, or more if that is nearly committed already. */
    uint64_t enough = MAX(size_sub(memory->total_bytes, pools), committed + 2 * memory->keep_available_bytes);
    const char *effect = holds_back ? "the pool cannot grow" : "queries will fail with \"out of memory\"";
    findings_add(
        findings, FINDING_COMMIT_LIMIT, SEVERITY_WARNING, NULL,
        text_format("with vm.overcommit_memory = 2 the kernel lets programs have %s, not counting huge "
                    "pages, and only %s of that is left; %s",
                    SIZE(limit), SIZE(left), effect),
        text_format("Run `sysctl -w vm.overcommit_kbytes=%" PRIu64 "` and " RUN_APPLY
                    ", and put that setting in /etc/sysctl.d in place of vm.overcommit_ratio.",
                    enough / 1024));
}

static void find_over_limit(Findings *findings, const Report *report, const Sums *sums,
                            const char *config_file)
{
    uint64_t bytes = sums->total_bytes, limit = report->memory.max_memory_bytes;
    const char *first = "Lower shared_buffers and restart those clusters, or set", *other = "";

    if (bytes <= limit)
        return;
    if (all_were_seen(report) && size_sub(bytes, sums->idle_bytes) <= limit) {
        first = "To keep the pages, set";
        other = " To give the unused ones back instead, set `adopt = yes` there.";
    }
    findings_add(findings, FINDING_OVER_LIMIT, SEVERITY_WARNING, NULL,
                 text_format("huge pages take %s of the host's %s, but max_memory allows %s", SIZE(bytes),
                             SIZE(report->memory.total_bytes), SIZE(limit)),
                 text_format("%s `max_memory = %" PRIu64 "MB` under [pool] in %s.%s Then run " RUN_APPLY ".",
                             first, pages_for(bytes, MiB(1)), config_file, other));
}

/* A few pages too many on one node are ordinary. Over a quarter of the pool makes most backends reach their
 * buffers through another node. */
static void find_uneven_pool(Findings *findings, const PoolReport *pool, const char *config_file)
{
    const NodeReport *fullest = pool->nodes.items;
    const char *remedy = "While its servers are stopped, run " RUN_APPLY ".";

    if (!pool->needed.value || pool->uneven.value <= pool->total / 4)
        return;
    FOR_EACH_IN(node, pool->nodes)
        if (node->total > fullest->total)
            fullest = node;
    if (pool->inherited.value)
        remedy =
            "hugekeep did not place them. While its servers are stopped, set the pool to 0 and run " RUN_APPLY
            ".";
    findings_add(findings, FINDING_NUMA_UNEVEN, SEVERITY_WARNING, NULL,
                 text_format("%" PRIu64 " of the %" PRIu64 " huge pages of %s are on NUMA node %" PRIu64
                             ", so processes on the other nodes reach them more slowly",
                             fullest->total, pool->total, SIZE(pool->page_bytes), fullest->node),
                 text_format("%s If they are meant to be there, set `nodes = %" PRIu64
                             "` under [pool] in %s.",
                             remedy, fullest->node, config_file));
}

void check_pools(Findings *findings, const Report *report, const CheckContext *context)
{
    Sums sums = sum_pools(report);

    find_commit_limit(findings, report, &sums);
    find_over_limit(findings, report, &sums, context->config_file);
    FOR_EACH_IN(reserve, report->reserves)
        find_reserve_short(findings, reserve);
    FOR_EACH_IN(pool, report->pools)
        find_uneven_pool(findings, pool, context->config_file);
    if (all_were_seen(report))
        FOR_EACH_IN(pool, report->pools)
            find_idle_pages(findings, report, pool, context->config_file);
}
