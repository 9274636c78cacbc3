/* One thing that is wrong with a host, and a list of them. hugekeep(8) has each finding. */
#pragma once

#include "report/report.h"

/* The exit codes of a monitoring plugin. */
typedef enum {
    SEVERITY_OK,
    SEVERITY_WARNING,
    SEVERITY_CRITICAL,
    SEVERITY_UNKNOWN
} Severity;

/* In the order in which they are listed: causes come before what follows from them. */
typedef enum {
    FINDING_SWITCHED_OFF,
    FINDING_BAD_CONFIG,
    FINDING_DAEMON_SILENT,
    FINDING_UNSEEN,
    FINDING_CONFLICTING_SETTING,
    FINDING_BACKING_OFF,
    FINDING_SURPLUS_IN_USE,
    FINDING_CGROUP_LIMIT,
    FINDING_NUMA_SHORT,
    FINDING_COMMIT_LIMIT,
    FINDING_OVER_LIMIT,
    FINDING_UNSIZED,
    FINDING_STALE_SIZE,
    FINDING_ESTIMATED,
    FINDING_NEXT_START_SHORT,
    FINDING_UNIT_UNCOVERED,
    FINDING_RESERVE_SHORT,
    FINDING_FELL_BACK,
    FINDING_IDLE_PAGES,
    FINDING_ROUNDING_WASTE,
    FINDING_THP_MODE,
    FINDING_SHM_GROUP,
} FindingId;

typedef struct {
    FindingId id;
    Severity severity;
    const ClusterReport *cluster; /* in the report; or NULL */
    char *message;                /* starts with the cluster's name */
    char *remedy;
} Finding;

/* The worst first. */
typedef LIST_OF(Finding) Findings;

/* The names that programs see. */
const char *finding_name(FindingId id);
const char *severity_name(Severity severity);

/* `cluster` may be NULL. Takes both texts, which are from the heap. */
void findings_add(Findings *findings, FindingId id, Severity severity, const ClusterReport *cluster,
                  char *message, char *remedy);

Severity findings_worst(const Findings *findings);
void findings_free(Findings *findings);

/* A copy of the reason's remedy; a general one where it has none, as from an earlier release's daemon. */
char *remedy_of(const Reason *reason);
