/* Findings on hugetlb limits. The kernel enforces most of them only when a page is touched, with SIGBUS. */
#include "tool/check/checks.h"

#define WORKING_BYTES MiB(256) /* for new backends and the page cache, in a limit on all memory */

/* Whether going over the limit kills a backend, and does not just make mmap() fail. */
static bool is_fatal(const CgroupReport *cgroup)
{
    return cgroup->known && !cgroup->fails_cleanly;
}

static const char *way_to_die(const CgroupReport *cgroup)
{
    return cgroup->is_memory ? "in an OOM kill" : "of SIGBUS";
}

static Message dies_as_it_fills(const CgroupReport *cgroup)
{
    return message_format("a backend will die %s as shared_buffers fills", way_to_die(cgroup));
}

static uint64_t room_bytes(const CgroupReport *cgroup)
{
    return size_sub(cgroup->limit_bytes, cgroup->used_bytes);
}

/* Whether a server under this hugetlb limit could map more pages than it may touch. mmap() gives it whatever
 * the pool has or may add on demand, and the limit strikes only later, with SIGBUS. A limit on all memory
 * binds small pages just the same, so the pool changes nothing there. */
static bool is_exposed(const CgroupReport *cgroup, const PoolReport *pool)
{
    if (!is_fatal(cgroup) || cgroup->is_memory || !pool)
        return false;
    uint64_t pages = size_add(pool->available, size_sub(pool->overcommit, pool->surplus));
    return room_bytes(cgroup) < size_mul(pages, pool->page_bytes);
}

static char *exposure_message(const CgroupReport *cgroup)
{
    return text_format("may use only %s of huge pages under its control group's limit, but the pool has more "
                       "that are free; unless it has huge_pages = off, its next start can die of SIGBUS",
                       SIZE(room_bytes(cgroup)));
}

static char *exposure_remedy(const CgroupReport *cgroup, const char *whose)
{
    /* The limit on reservations is in hugetlb.2MB.rsvd.max, beside hugetlb.2MB.max. */
    const char *ending = strrchr(cgroup->file, '.') ?: "";

    return text_format(
        "Raise %s hugepages limit (%s) to the size of the server's shared memory, which " SHOW_SEGMENT_SIZE
        ". Raise it in the unit, container or pod too, since that sets it at each start. Or write %" PRIu64
        " to %.*s.rsvd%s, so that the server falls back to small pages.",
        whose, cgroup->file, cgroup->limit_bytes, (int)(strlen(cgroup->file) - strlen(ending)), cgroup->file,
        ending);
}

static char *raise_remedy(const CgroupReport *cgroup, uint64_t bytes)
{
    if (cgroup->is_memory)
        return text_format(
            "Huge pages count against that limit here. Write at least %" PRIu64
            " to %s, and raise the limit in what made the group (MemoryMax= in a unit, or a pod's "
            "memory). Or lower shared_buffers and restart the cluster.",
            size_add(bytes, cgroup->other_bytes + WORKING_BYTES), cgroup->file);
    return text_format("Write %" PRIu64
                       " to %s, and raise the limit in what made the group (a container's or "
                       "pod's hugepages limit). Or set `huge_pages = off` and restart the cluster.",
                       bytes, cgroup->file);
}

static uint64_t mapped_bytes_of(const ClusterReport *cluster)
{
    if (cluster->mapped_pages.known || cluster->on_huge_pages != TRUTH_YES)
        return size_mul(cluster->mapped_pages.value, cluster->mapped_page_bytes.value);

    /* The server is on huge pages, but this user cannot read its mappings. Anyone may read how much its
     * cgroup has mapped, so that stands in. */
    uint64_t used_bytes = cluster->cgroup.used_bytes, needed_bytes = next_start_bytes(cluster);
    return needed_bytes ? MIN(used_bytes, needed_bytes) : used_bytes;
}

/* Whether a cluster that hugekeep does not serve could start on pages that are meant for others, and then die
 * at its cgroup's limit. For a cluster that is served, the planner compares its need with that limit. */
static bool is_exposed_neighbour(const Report *report, const ClusterReport *cluster)
{
    bool stays_within = cluster->pages.known && next_start_bytes(cluster) <= room_bytes(&cluster->cgroup);

    if (cluster->wants_pages || cluster_uses_pool(cluster))
        return false;
    if (cluster->huge_pages == MODE_OFF || stays_within)
        return false;
    return is_exposed(&cluster->cgroup, report_find_pool(report, cluster->page_bytes.value));
}

static void check_cluster(Findings *findings, const Report *report, const ClusterReport *cluster)
{
    const CgroupReport *cgroup = &cluster->cgroup;
    uint64_t mapped = mapped_bytes_of(cluster), needed = MAX(mapped, next_start_bytes(cluster));
    uint64_t others = size_sub(cgroup->used_bytes, mapped), left = size_sub(cgroup->limit_bytes, others);
    Severity severity = SEVERITY_CRITICAL;
    Message outcome = message_format("its next start can die %s", way_to_die(cgroup));

    if (!cgroup->known)
        return;
    if (is_exposed_neighbour(report, cluster)) {
        findings_add(findings, FINDING_CGROUP_LIMIT, SEVERITY_WARNING, cluster, exposure_message(cgroup),
                     exposure_remedy(cgroup, "its control group's"));
        return;
    }

    bool is_over = is_fatal(cgroup) && mapped > left;
    if (!is_over && !next_start_is_short_for(cluster, REASON_CGROUP_LIMIT))
        return;
    if (is_over) {
        outcome = dies_as_it_fills(cgroup);
    } else if (cgroup->fails_cleanly) {
        outcome = message_format("its next start %s", fate_without_pages(cluster));
        severity = severity_without_pages(cluster);
    }
    findings_add(findings, FINDING_CGROUP_LIMIT, severity, cluster,
                 text_format("needs %s of huge pages, but its control group leaves it %s, so %s",
                             SIZE(needed), SIZE(left), outcome.text),
                 raise_remedy(cgroup, size_add(needed, others)));
}

static void check_container(Findings *findings, const Report *report, const ContainerReport *container)
{
    const CgroupReport *cgroup = &container->cgroup;
    Message server = message_format("the PostgreSQL in a container (process %" PRIu64 ")", container->pid);
    bool maps_none =
        container->mapped_bytes.known && !container->mapped_bytes.value && !container->on_huge_pages;
    uint64_t mapped = MAX(container->mapped_bytes.value, cgroup->used_bytes);

    if (is_fatal(cgroup) && !maps_none && mapped > cgroup->limit_bytes) {
        findings_add(findings, FINDING_CGROUP_LIMIT, SEVERITY_CRITICAL, NULL,
                     text_format("%s has mapped %s of huge pages, but its control group allows %s, so %s",
                                 server.text, SIZE(mapped), SIZE(cgroup->limit_bytes),
                                 dies_as_it_fills(cgroup).text),
                     raise_remedy(cgroup, mapped));
    } else if (!container->on_huge_pages && is_exposed(cgroup, report_find_pool(report, 0))) {
        AUTO_FREE char *message = exposure_message(cgroup);
        findings_add(findings, FINDING_CGROUP_LIMIT, SEVERITY_WARNING, NULL,
                     text_format("%s %s", server.text, message), exposure_remedy(cgroup, "the container's"));
    }
}

static const CgroupReport *cgroup_of_process(const Report *report, uint64_t pid)
{
    FOR_EACH_IN(container, report->containers)
        if (container->pid == pid)
            return &container->cgroup;
    FOR_EACH_IN(cluster, report->clusters)
        if (cluster->pid.value == pid)
            return &cluster->cgroup;
    return NULL;
}

/* The daemon opens no allowance while a server with a low hugetlb limit could map those pages. This tells
 * why. */
static void find_withheld_allowance(Findings *findings, const Report *report)
{
    Count pid = report->on_demand_withheld_for;
    const CgroupReport *cgroup = pid.known ? cgroup_of_process(report, pid.value) : NULL;

    if (!cgroup)
        return;
    AUTO_FREE char *remedy = exposure_remedy(cgroup, "its control group's");
    findings_add(
        findings, FINDING_CGROUP_LIMIT, SEVERITY_WARNING, NULL,
        text_format("no pages are made on demand, so a start that does not ask may go without; the server "
                    "that is process %" PRIu64 " may use only %s of huge pages, and could map them and "
                    "die of SIGBUS",
                    pid.value, SIZE(room_bytes(cgroup))),
        text_format(
            "%s To do without, set `on_demand = never` under [pool] in hugekeep.conf, and run " RUN_APPLY ".",
            remedy));
}

void check_cgroups(Findings *findings, const Report *report)
{
    FOR_EACH_IN(cluster, report->clusters)
        check_cluster(findings, report, cluster);
    FOR_EACH_IN(container, report->containers)
        check_container(findings, report, container);
    find_withheld_allowance(findings, report);
}
