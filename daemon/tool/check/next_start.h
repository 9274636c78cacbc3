/* What becomes of a server that starts and finds too few pages. */
#pragma once

#include "tool/check/finding.h"

static inline bool next_start_is_short_for(const ClusterReport *cluster, ReasonId reason)
{
    return cluster->wants_pages && cluster->next_start_fits == TRUTH_NO && cluster->reason.id == reason;
}

/* With huge_pages = on there is no fallback, so a short pool is an outage. */
static inline Severity severity_without_pages(const ClusterReport *cluster)
{
    if (cluster->huge_pages == MODE_ON)
        return SEVERITY_CRITICAL;
    return SEVERITY_WARNING;
}

/* To follow "its next start". */
static inline const char *fate_without_pages(const ClusterReport *cluster)
{
    if (cluster->huge_pages == MODE_ON)
        return "will fail, since it has huge_pages = on";
    return "will be on small pages";
}

static inline uint64_t next_start_bytes(const ClusterReport *cluster)
{
    return size_mul(cluster->pages.value, cluster->page_bytes.value);
}
