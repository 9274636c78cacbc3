/* What can be wrong with one cluster. */
#include "cli/search.h"

#define WASTE_BYTES_MIN MiB(128)
#define WASTE_PERCENT_MIN 5

/* What becomes of a server that finds too few pages. */
static Severity severity_without_pages(const json_t *cluster)
{
    return is(cluster, "huge_pages", "on") ? SEVERITY_CRITICAL : SEVERITY_WARNING;
}

static const char *fate_without_pages(const json_t *cluster)
{
    return is(cluster, "huge_pages", "on") ? "will fail, since it has huge_pages = on"
                                           : "will be on small pages";
}

void find_fell_back(Search *search, const json_t *cluster)
{
    if (json_true_at(cluster, "wants_pages") && is_false(cluster, "on_huge_pages"))
        search_report(
            search, SEVERITY_WARNING,
            "runs on small pages, which is slower and costs memory for each connection; PostgreSQL takes "
            "huge pages only when it starts",
            json_true_at(cluster, "next_start_fits")
                ? "Restart the cluster when it suits you; its pages are ready."
                : "Mend what keeps its next start from fitting, then restart the cluster.");
}

void find_next_start_short(Search *search, const json_t *cluster)
{
    bool has_no_pool = is(cluster, "reason_id", "no-page-size") || is(cluster, "reason_id", "no-hugetlb");
    bool has_own_finding = is_short_for(cluster, "cgroup-limit") || is_short_for(cluster, "numa-short");

    if (is_false(cluster, "next_start_fits") && !has_own_finding &&
        (json_true_at(cluster, "wants_pages") || has_no_pool))
        search_report_reason(search, severity_without_pages(cluster),
                             PATH("its next start %s: %s", fate_without_pages(cluster),
                                  has_no_pool                         ? ""
                                  : is(cluster, "sizing", "estimate") ? "by an estimate it "
                                                                      : "it "),
                             json_string_at(cluster, "reason"));
}

void find_surplus_in_use(Search *search, const json_t *cluster)
{
    uint64_t mapped_page_bytes = json_count_at(cluster, "mapped_page_bytes");
    const json_t *pool =
        search_pool(search, mapped_page_bytes ? mapped_page_bytes : json_count_at(cluster, "page_bytes"));

    if (json_true_at(cluster, "on_huge_pages") && json_count_at(pool, "surplus"))
        search_report(
            search, severity_without_pages(cluster),
            PATH("the pool is set %s lower than what is in use, and the kernel takes those pages away once "
                 "they are free; if one backend crashes, the server's automatic restart %s",
                 SIZE(bytes_at(pool, "surplus")), fate_without_pages(cluster)),
            "Run " APPLY " now, before any restart; it does not disturb the server.");
}

void find_rounding_waste(Search *search, const json_t *cluster)
{
    uint64_t taken = bytes_at(cluster, "pages"), smaller = 0;
    json_t *pool;
    size_t index;

    json_array_foreach(json_object_get(search->status, "pools"), index, pool) {
        if (json_count_at(pool, "page_bytes") >= json_count_at(cluster, "page_bytes"))
            break;
        smaller = json_count_at(pool, "page_bytes");
        if (json_true_at(pool, "default"))
            break;
    }
    uint64_t needed = size_sub(taken, json_count_at(cluster, "rounding_bytes"));
    uint64_t gain = size_sub(taken, pages_for(needed, smaller) * smaller);
    if (json_true_at(cluster, "wants_pages") && smaller && gain >= WASTE_BYTES_MIN &&
        gain >= taken / 100 * WASTE_PERCENT_MIN)
        search_report(search, SEVERITY_WARNING,
                      PATH("needs %s, which whole pages of %s round up to %s; pages of %s would give %s back",
                           SIZE(needed), SIZE(json_count_at(cluster, "page_bytes")), SIZE(taken),
                           SIZE(smaller), SIZE(gain)),
                      PATH("Set `huge_page_size = %s` in its postgresql.conf, stop the cluster, run " APPLY
                           ", and start it. Or raise shared_buffers to fill its last page.",
                           SIZE(smaller)));
}

void find_cgroup_limit(Search *search, const json_t *cluster)
{
    const json_t *cgroup = json_object_get(cluster, "cgroup");
    uint64_t limit = json_count_at(cgroup, "limit_bytes");
    uint64_t mapped = json_count_at(cluster, "mapped_pages") * json_count_at(cluster, "mapped_page_bytes");
    uint64_t needed = MAX(mapped, bytes_at(cluster, "pages"));
    uint64_t others = size_sub(json_count_at(cgroup, "used_bytes"), mapped);
    bool is_clean = json_true_at(cgroup, "fails_cleanly");
    bool is_over = mapped && !is_clean && mapped + others > limit;

    if (json_is_object(cgroup) && (is_over || is_short_for(cluster, "cgroup-limit")))
        search_report(search, is_clean ? severity_without_pages(cluster) : SEVERITY_CRITICAL,
                      PATH("needs %s of huge pages, but its control group leaves it %s, so %s%s",
                           SIZE(needed), SIZE(size_sub(limit, others)), is_over ? "" : "its next start ",
                           is_over    ? "a backend will die of SIGBUS as shared_buffers fills"
                           : is_clean ? fate_without_pages(cluster)
                                      : "can die of SIGBUS"),
                      PATH("Write %" PRIu64
                           " to %s, and raise the limit in what made the group (a container's or "
                           "pod's hugepages limit). Or set `huge_pages = off` and restart the cluster.",
                           needed + others, json_string_at(cgroup, "file")));
}

void find_numa_short(Search *search, const json_t *cluster)
{
    char nodes[4 * NODES_MAX] = "";
    json_t *node;
    size_t index;

    if (!is_short_for(cluster, "numa-short"))
        return;
    json_array_foreach(json_object_get(cluster, "nodes"), index, node)
        SET(nodes, PATH("%s%s%lld", nodes, index ? "," : "", json_integer_value(node)));
    search_report(
        search, severity_without_pages(cluster),
        PATH("may use only the memory of NUMA node %s, and too few of the pool's pages are there for the "
             "%" PRIu64 " that it needs; its next start %s",
             nodes, json_count_at(cluster, "pages"), fate_without_pages(cluster)),
        PATH("Set `nodes = %s` under [pool] in %s, stop the cluster, run " APPLY
             ", and start it. Or let it use all nodes (AllowedMemoryNodes=, NUMAMask= or numactl in its "
             "unit).",
             nodes, search->config_file));
}

/* Without the daemon, a monitoring user cannot look into a data directory. That is no fault of the host's. */
static bool is_hidden(const Search *search, const json_t *cluster)
{
    return is(cluster, "sizing_problem_id", "unreadable") && !json_true_at(search->status, "daemon") &&
           geteuid() != 0;
}

static void report_sizing(Search *search, const json_t *cluster, const char *lead)
{
    static const char *const remedies[][2] = {
        { "no-binary",
          "Install its PostgreSQL, or name the server with `postgres =` in its [cluster] section" },
        { "config-error", "Correct that setting, since PostgreSQL will not start with it" },
        { "probe-failed", "Mend what the server complains of, since a real start may fail too" },
        { "unreadable",
          "Let the cluster's owner read it, or name the right `user =` in its [cluster] section" },
        { "missing", "Mount or restore its data directory" },
        { "untrusted", "Let only root and the cluster's owner own and write to what is named" },
    };

    FOR_EACH(remedy, remedies, ARRAY_SIZE(remedies))
        if (is(cluster, "sizing_problem_id", (*remedy)[0]) && !is_hidden(search, cluster))
            search_report(search, SEVERITY_WARNING,
                          PATH("%s: %s", lead, json_string_at(cluster, "sizing_problem")),
                          PATH("%s. Then run " APPLY ".", (*remedy)[1]));
}

void find_estimated(Search *search, const json_t *cluster)
{
    if (json_true_at(cluster, "wants_pages") && is(cluster, "sizing", "estimate"))
        report_sizing(search, cluster, "its size is an estimate");
}

void find_stale_size(Search *search, const json_t *cluster)
{
    if (json_true_at(cluster, "wants_pages") && is(cluster, "sizing", "last"))
        report_sizing(search, cluster, "its size is the last one known");
}

void find_unsized(Search *search, const json_t *cluster)
{
    if (is(cluster, "reason_id", "no-such-cluster"))
        search_report_reason(search, SEVERITY_WARNING, "", json_string_at(cluster, "reason"));
    if (!is(cluster, "sizing", "") || !is(cluster, "reason_id", json_string_at(cluster, "sizing_problem_id")))
        return;
    if (is_hidden(search, cluster))
        search_report(search, SEVERITY_UNKNOWN, "this user cannot read its files, and no size is on record",
                      "Start the daemon, or run " APPLY " once.");
    report_sizing(search, cluster, "its size is not known, so it gets no pages");
}
