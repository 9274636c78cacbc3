/* What is wrong with a host, for `hugekeep check` and the metrics. A status goes in, and findings come out,
 * each with an id, a severity, a message and a remedy. Only presets.c reads anything.
 *
 * To add a finding:
 *   1. give it an id in FindingId below, and a name in finding.c;
 *   2. write a find_*() function that calls findings_add(), in the file of its subject (checks.h lists
 *      them), and call it from the check_*() function that has that file's name;
 *   3. describe it under FINDINGS in docs/hugekeep.8.scd, and test it in tests/unit/check_test.c.
 * One that names no cluster shows under every --cluster, unless bears_on() in finding.c says otherwise.
 * A fact that it needs and the Report lacks is added in report/. */
#pragma once

#include "report/report.h"
#include "tool/check/presets.h"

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
    FINDING_DAEMON_STOPPED,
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
    FINDING_NUMA_UNEVEN,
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

Severity findings_worst(const Findings *findings);
void findings_free(Findings *findings);

/* What the findings need to know beyond the Report. The command gathers it. */
typedef struct {
    const char *config_file;   /* the one that remedies name */
    const ClusterReport *only; /* in the report: leave out what does not bear on this one; or NULL */
    Presets presets;
    bool switched_off; /* hugekeep=off is on the kernel command line */
    const char
        *start_command; /* of the service, if that is enabled and is the daemon that was asked; or NULL */
    bool is_root;       /* the caller */
} CheckContext;

/* The findings point into the report. */
Findings check_report(const Report *report, const CheckContext *context);

/* The cluster lacks pages, and those that others hold would be enough. */
bool holders_are_to_blame(const Report *report, const ClusterReport *cluster);

/* What to do for a running server that is not on the pool. */
Message remedy_for_small_pages(const ClusterReport *cluster);
