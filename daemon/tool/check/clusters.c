/* Findings on a cluster and the pool: its running server, and its next start. */
#include "tool/check/checks.h"

#define WASTE_BYTES_MIN MiB(128)
#define WASTE_PERCENT_MIN 5

Message remedy_for_small_pages(const ClusterReport *cluster)
{
    /* `pg_ctl restart` reuses the last command line. So a server that was started with one-off options, such
     * as -c huge_pages=off, has to be stopped and started. */
    Message restart = cluster->has_passing_options
                          ? message_format("stop the server, and start it without the one-off options, as "
                                           "its unit or your usual command does")
                          : restart_phrase(cluster->name, cluster->restart_command);

    if (cluster->next_start_fits == TRUTH_YES)
        return message_format("When it suits you, %s; its pages are ready.", restart.text);
    if (cluster->reason.id == REASON_HELD_BACK_WHILE_RUNNING && !cluster->has_passing_options)
        return message_format("%s", cluster->reason.remedy);
    if (cluster->next_start_on_demand)
        return message_format(
            "When it suits you, %s; the kernel then makes its pages on demand. To be sure of "
            "them, run " RUN_APPLY " just before.",
            restart.text);
    if (!cluster->reason.remedy[0])
        return message_format("First deal with the other findings, and then %s.", restart.text);
    return message_format("A restart alone would not help (%s). %s After that, %s.", cluster->reason.cause,
                          cluster->reason.remedy, restart.text);
}

static Message what_it_runs_on(const ClusterReport *cluster)
{
    if (cluster->backing == BACKING_MIXED)
        return message_format("has only %" PRIu64
                              " pages of the pool, and the rest of its shared memory is outside it",
                              cluster->mapped_pages.value);
    if (cluster->backing == BACKING_THP)
        return message_format(
            "runs on transparent huge pages, which the kernel may split or swap, and not on the pool");
    return message_format("runs on small pages, which is slower and costs memory for each connection");
}

static void find_fell_back(Findings *findings, const ClusterReport *cluster)
{
    const FellBackReport *start = &cluster->fell_back;
    Message why = { "PostgreSQL takes huge pages only when it starts" };
    Message meanwhile = { "" };

    if (!cluster->wants_pages || cluster->on_huge_pages != TRUTH_NO)
        return;
    if (cluster->has_passing_options)
        why = message_format(
            "it was started with one-off options on its command line, such as -c huge_pages=off");
    if (start->known)
        why = message_format("at its start at %s, %s", start->time, start->reason.cause);
    if (cluster->can_convert)
        meanwhile =
            message_format(" Until then, `hugekeep convert --cluster %s` as root moves it onto transparent "
                           "huge pages, with no restart.",
                           path_quote(cluster->name).text);

    findings_add(findings, FINDING_FELL_BACK, SEVERITY_WARNING, cluster,
                 text_format("%s; %s", what_it_runs_on(cluster).text, why.text),
                 text_format("%s%s", remedy_for_small_pages(cluster).text, meanwhile.text));
}

/* A running server whose mappings cannot be read may be on small pages unnoticed. One that is only starting
 * has no segment yet either, but its mappings can be read, so the size of its code is known. */
static void find_hidden_server(Findings *findings, const ClusterReport *cluster, bool is_unprivileged)
{
    if (!cluster->wants_pages || cluster->running != TRUTH_YES || cluster->on_huge_pages != TRUTH_UNKNOWN ||
        cluster->text_bytes.known)
        return;

    char *message = text_format("the mappings of its server (process %" PRIu64
                                ") cannot be read, so it may have fallen back to small pages",
                                cluster->pid.value);
    if (is_unprivileged)
        findings_add(findings, FINDING_UNSEEN, SEVERITY_UNKNOWN, cluster, message,
                     text_copy("Start the daemon, or run this as root."));
    else
        findings_add(findings, FINDING_UNSEEN, SEVERITY_WARNING, cluster, message,
                     text_format("Let hugekeep read /proc/%" PRIu64
                                 "/smaps: it needs CAP_SYS_PTRACE, and no security module in the way.",
                                 cluster->pid.value));
}

static bool is_short_of_local_pages(const ClusterReport *cluster)
{
    return next_start_is_short_for(cluster, REASON_NUMA_SHORT) && cluster->nodes.nodes;
}

static void find_numa_short(Findings *findings, const ClusterReport *cluster, const char *config_file)
{
    NodesText nodes = nodes_text(cluster->nodes.nodes);

    if (!is_short_of_local_pages(cluster))
        return;
    findings_add(
        findings, FINDING_NUMA_SHORT, severity_without_pages(cluster), cluster,
        text_format("may use only the memory of NUMA node %s, and too few of the pool's pages are there "
                    "for the %" PRIu64 " that it needs; its next start %s",
                    nodes.text, cluster->pages.value, fate_without_pages(cluster)),
        text_format("Set `nodes = %s` under [pool] in %s, stop the cluster, run " RUN_APPLY
                    ", and start it. Or let it use all nodes (AllowedMemoryNodes=, NUMAMask= or numactl "
                    "in its unit).",
                    nodes.text, config_file));
}

static bool next_start_goes_without(const ClusterReport *cluster)
{
    switch (cluster->reason.id) {
    case REASON_SYSV:
        /* With shared_memory_type = sysv, huge_pages = try is the administrator's choice of small pages.
         * Under `on`, PostgreSQL refuses to start. */
        return cluster->due != TRUTH_NO && cluster->huge_pages == MODE_ON;
    case REASON_NO_PAGE_SIZE:
    case REASON_NO_HUGETLB:
        return cluster->next_start_fits == TRUTH_NO;
    default:
        return cluster->wants_pages && cluster->next_start_fits == TRUTH_NO;
    }
}

/* The kernel does not keep a server from the free pages of a neighbour that is stopped. */
static const char *fate_when_short(const ClusterReport *cluster)
{
    if (cluster->next_start == NEXT_START_POOL || cluster->next_start == NEXT_START_ON_DEMAND)
        return "would take pages that are meant for others";
    return fate_without_pages(cluster);
}

static void find_next_start_short(Findings *findings, const Report *report, const ClusterReport *cluster,
                                  const CheckContext *context)
{
    bool has_own_finding = is_short_of_local_pages(cluster) ||
                           (next_start_is_short_for(cluster, REASON_CGROUP_LIMIT) && cluster->cgroup.known);
    const char *doubt = cluster->sizing == SIZING_ESTIMATE && cluster->wants_pages ? "by an estimate, " : "";

    if (!next_start_goes_without(cluster) || has_own_finding)
        return;

    Reason reason = holders_blame(report, cluster, context);
    if (cluster->next_start_on_demand)
        findings_add(findings, FINDING_NEXT_START_SHORT, SEVERITY_WARNING, cluster,
                     text_format("%s%s; if memory is too fragmented for that, the start %s", doubt,
                                 reason.cause, fate_without_pages(cluster)),
                     remedy_of(&reason));
    else
        findings_add(findings, FINDING_NEXT_START_SHORT, severity_without_pages(cluster), cluster,
                     text_format("%sits next start %s: %s", doubt, fate_when_short(cluster), reason.cause),
                     remedy_of(&reason));
}

static void find_surplus_in_use(Findings *findings, const Report *report, const ClusterReport *cluster)
{
    Count page_bytes = cluster->mapped_page_bytes.known ? cluster->mapped_page_bytes : cluster->page_bytes;
    const PoolReport *pool = report_find_pool(report, page_bytes.value);

    if (!cluster_uses_pool(cluster) || !pool || pool->surplus <= pool->available)
        return;
    /* Surplus pages vanish when a crash makes the server unmap them. If nr_overcommit_hugepages covers them,
     * the kernel will most likely make them again, so that is only a warning. */
    Severity severity =
        pool->surplus <= pool->overcommit ? SEVERITY_WARNING : severity_without_pages(cluster);
    findings_add(
        findings, FINDING_SURPLUS_IN_USE, severity, cluster,
        text_format("the pool is set %s lower than what is in use, and the kernel takes those pages away "
                    "once they are free; if one backend crashes, the server's automatic restart %s",
                    SIZE(size_mul(pool->surplus - pool->available, pool->page_bytes)),
                    fate_without_pages(cluster)),
        text_copy("Run " RUN_APPLY " now, before any restart; it does not disturb the server."));
}

/* The default size if that is smaller, else the next smaller one; 0 if there is none. */
static uint64_t smaller_page_bytes(const Report *report, uint64_t page_bytes)
{
    uint64_t smaller = 0;

    FOR_EACH_IN(pool, report->pools) {
        if (pool->page_bytes >= page_bytes)
            break;
        smaller = pool->page_bytes;
        if (pool->is_default)
            break;
    }
    return smaller;
}

static void find_rounding_waste(Findings *findings, const Report *report, const ClusterReport *cluster)
{
    uint64_t smaller = smaller_page_bytes(report, cluster->page_bytes.value);
    uint64_t taken = next_start_bytes(cluster), needed = size_sub(taken, cluster->rounding_bytes.value);
    uint64_t gain = size_sub(taken, size_mul(pages_for(needed, smaller), smaller));

    if (!cluster->wants_pages || !smaller || gain < WASTE_BYTES_MIN || gain < taken / 100 * WASTE_PERCENT_MIN)
        return;
    findings_add(
        findings, FINDING_ROUNDING_WASTE, SEVERITY_WARNING, cluster,
        text_format("needs %" PRIu64
                    "MB, which whole pages of %s round up to %s; pages of %s would give %s back",
                    pages_for(needed, MiB(1)), SIZE(cluster->page_bytes.value), SIZE(taken), SIZE(smaller),
                    SIZE(gain)),
        text_format("Set `huge_page_size = %s` in its postgresql.conf, stop the cluster, run " RUN_APPLY
                    ", and start it. Or raise shared_buffers to fill its last page.",
                    SIZE(smaller)));
}

void check_clusters(Findings *findings, const Report *report, const CheckContext *context)
{
    FOR_EACH_IN(cluster, report->clusters) {
        find_hidden_server(findings, cluster, check_is_unprivileged(report, context));
        find_surplus_in_use(findings, report, cluster);
        find_numa_short(findings, cluster, context->config_file);
        find_next_start_short(findings, report, cluster, context);
        find_fell_back(findings, cluster);
        find_rounding_waste(findings, report, cluster);
    }
}

static bool has_critical_finding(const Findings *findings, const ClusterReport *cluster)
{
    FOR_EACH_IN(finding, *findings)
        if (finding->cluster == cluster && finding->severity == SEVERITY_CRITICAL)
            return true;
    return false;
}

/* For a segment that the kernel would not give even on small pages. */
static Reason why_kernel_refuses(const Report *report, uint64_t segment_bytes)
{
    Count limit = report->memory.commit_limit_bytes;

    if (!limit.known)
        return reason_make(
            REASON_POOL_SHORT,
            MESSAGE("Lower shared_buffers to well under the host's %s of RAM, or give the host more.",
                    SIZE(report->memory.total_bytes)),
            "the kernel would refuse its %s of shared memory, which is more than RAM and swap together",
            SIZE(segment_bytes));
    uint64_t left_bytes = size_sub(limit.value, report->memory.committed_bytes.value);
    return reason_make(REASON_POOL_SHORT,
                       MESSAGE("Lower shared_buffers by more than %s, or raise that limit as much with the "
                               "sysctl vm.overcommit_kbytes.",
                               SIZE(size_sub(segment_bytes, left_bytes))),
                       "the kernel would refuse its %s of shared memory: with vm.overcommit_memory = 2 it "
                       "lets programs have %s, and only %s of that is left",
                       SIZE(segment_bytes), SIZE(limit.value), SIZE(left_bytes));
}

static Reason why_start_fails(const Report *report, const ClusterReport *cluster)
{
    if (fails_by_its_files(cluster))
        return cluster->sizing_problem;
    if (cluster->huge_pages == MODE_ON)
        return reason_make(cluster->reason.id, cluster->reason.remedy,
                           "it has huge_pages = on, and no pages are there for it: %s",
                           cluster->reason.cause);
    return why_kernel_refuses(report, cluster->segment_bytes.value);
}

/* A cluster that is not due to start counts only where the caller has named it, and so is about to. */
void check_failing_starts(Findings *findings, const Report *report, const CheckContext *context)
{
    FOR_EACH_IN(cluster, report->clusters) {
        bool matters = cluster->due != TRUTH_NO || cluster == context->only;
        if (!cluster->next_start_fails || !matters || has_critical_finding(findings, cluster))
            continue;
        Reason reason = why_start_fails(report, cluster);
        findings_add(findings, FINDING_NEXT_START_SHORT, SEVERITY_CRITICAL, cluster,
                     text_format("its next start will fail: %s", reason.cause), remedy_of(&reason));
    }
}
