/* What the files of check/ share. Each check_*() adds the findings of one subject, and is in the file of its
 * name. */
#pragma once

#include "tool/check/check.h"

/* hugekeep's own config and daemon, and the places that it could not look at. */
void check_itself(Findings *findings, const Report *report, const CheckContext *context);

/* Clusters whose size is not exact. */
void check_sizing(Findings *findings, const Report *report, const CheckContext *context);

/* A cluster and the pool: its running server, and its next start. */
void check_clusters(Findings *findings, const Report *report, const CheckContext *context);

/* After all others: a next start that fails, and has no critical finding yet. */
void check_failing_starts(Findings *findings, const Report *report, const CheckContext *context);

/* The units that start servers. */
void check_units(Findings *findings, const Report *report, const CheckContext *context);

/* The limits of control groups. */
void check_cgroups(Findings *findings, const Report *report);

/* The pools as a whole, and the reserves. */
void check_pools(Findings *findings, const Report *report, const CheckContext *context);

/* The THP modes and the group, and whatever else is set up to write them or the pools. */
void check_knobs(Findings *findings, const Report *report, const CheckContext *context);

/* `cluster` may be NULL. Takes both texts, which are from the heap. */
void findings_add(Findings *findings, FindingId id, Severity severity, const ClusterReport *cluster,
                  char *message, char *remedy);

/* A copy of the reason's remedy; a general one where it has none, as from an earlier release's daemon. */
char *remedy_of(const Reason *reason);

/* Why the cluster's next start does not fit: the holder if that is so, and else its own reason. */
Reason holders_blame(const Report *report, const ClusterReport *cluster, const CheckContext *context);

/* Whether the report is only what an unprivileged caller could see without the daemon. A file that was closed
 * to that caller is then no fault of the host's. */
static inline bool check_is_unprivileged(const Report *report, const CheckContext *context)
{
    return !report->daemon && !context->is_root;
}

static inline bool next_start_is_short_for(const ClusterReport *cluster, ReasonId reason)
{
    return cluster->wants_pages && cluster->next_start_fits == TRUTH_NO && cluster->reason.id == reason;
}

/* A start that fails is an outage, and under huge_pages = on so is one that only may. */
static inline Severity severity_without_pages(const ClusterReport *cluster)
{
    if (cluster->huge_pages == MODE_ON || cluster->next_start_fails)
        return SEVERITY_CRITICAL;
    return SEVERITY_WARNING;
}

/* What becomes of a start that gets no huge pages. To follow "its next start". */
static inline const char *fate_without_pages(const ClusterReport *cluster)
{
    if (cluster->huge_pages == MODE_ON)
        return "will fail, since it has huge_pages = on";
    if (cluster->next_start_fails)
        return "will fail, since it gets no huge pages and the kernel would refuse it that much ordinary "
               "memory";
    return "will be on small pages";
}

/* Its config or its missing data would stop its next start, whatever the pool holds. */
static inline bool fails_by_its_files(const ClusterReport *cluster)
{
    ReasonId problem = cluster->sizing_problem.id;

    return cluster->next_start_fails && (problem == REASON_CONFIG_ERROR || problem == REASON_MISSING);
}

static inline uint64_t next_start_bytes(const ClusterReport *cluster)
{
    return size_mul(cluster->pages.value, cluster->page_bytes.value);
}
