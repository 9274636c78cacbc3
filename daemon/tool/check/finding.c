/* The names of the findings, their list, and the checks that fill it. */
#include "tool/check/checks.h"

const char *finding_name(FindingId id)
{
    static const char *const names[] = {
        [FINDING_SWITCHED_OFF] = "switched-off",
        [FINDING_BAD_CONFIG] = "bad-config",
        [FINDING_DAEMON_SILENT] = "daemon-silent",
        [FINDING_DAEMON_STOPPED] = "daemon-stopped",
        [FINDING_UNSEEN] = "unseen",
        [FINDING_CONFLICTING_SETTING] = "conflicting-setting",
        [FINDING_BACKING_OFF] = "backing-off",
        [FINDING_SURPLUS_IN_USE] = "surplus-in-use",
        [FINDING_CGROUP_LIMIT] = "cgroup-limit",
        [FINDING_NUMA_SHORT] = "numa-short",
        [FINDING_COMMIT_LIMIT] = "commit-limit",
        [FINDING_OVER_LIMIT] = "over-limit",
        [FINDING_UNSIZED] = "unsized",
        [FINDING_STALE_SIZE] = "stale-size",
        [FINDING_ESTIMATED] = "estimated",
        [FINDING_NEXT_START_SHORT] = "next-start-short",
        [FINDING_UNIT_UNCOVERED] = "unit-uncovered",
        [FINDING_RESERVE_SHORT] = "reserve-short",
        [FINDING_FELL_BACK] = "fell-back",
        [FINDING_IDLE_PAGES] = "idle-pages",
        [FINDING_NUMA_UNEVEN] = "numa-uneven",
        [FINDING_ROUNDING_WASTE] = "rounding-waste",
        [FINDING_THP_MODE] = "thp-mode",
        [FINDING_SHM_GROUP] = "shm-group",
    };
    return names[id];
}

const char *severity_name(Severity severity)
{
    static const char *const names[] = { "ok", "warning", "critical", "unknown" };
    return names[severity];
}

/* The order of the list: critical, warning, and then unknown, since what is known to be wrong matters more
 * than what could not be judged. Within one severity, by id. */
static bool comes_before(const Finding *a, const Finding *b)
{
    static const int ranks[] = { [SEVERITY_CRITICAL] = 0, [SEVERITY_WARNING] = 1, [SEVERITY_UNKNOWN] = 2 };

    if (a->severity != b->severity)
        return ranks[a->severity] < ranks[b->severity];
    return a->id < b->id;
}

void findings_add(Findings *findings, FindingId id, Severity severity, const ClusterReport *cluster,
                  char *message, char *remedy)
{
    Finding finding = { id, severity, cluster, message, remedy };

    if (cluster) {
        finding.message = text_format("%s: %s", cluster->name, message);
        free(message);
    }
    Finding *place = ADD_TO(*findings);
    for (; place != findings->items && comes_before(&finding, place - 1); place--)
        *place = place[-1];
    *place = finding;
}

Severity findings_worst(const Findings *findings)
{
    return findings->count ? findings->items[0].severity : SEVERITY_OK;
}

void findings_free(Findings *findings)
{
    FOR_EACH_IN(finding, *findings) {
        free(finding->message);
        free(finding->remedy);
    }
    free(findings->items);
    *findings = (Findings){ 0 };
}

char *remedy_of(const Reason *reason)
{
    return text_copy(reason->remedy[0] ? reason->remedy : "Fix that. Then run " RUN_APPLY ".");
}

/* A finding that names no cluster bears on each, if it can change what a next start finds. */
static bool bears_on(const Finding *finding, const ClusterReport *cluster)
{
    switch (finding->id) {
    case FINDING_UNIT_UNCOVERED:
    case FINDING_RESERVE_SHORT:
    case FINDING_IDLE_PAGES:
    case FINDING_CGROUP_LIMIT:
        return finding->cluster == cluster;
    default:
        return !finding->cluster || finding->cluster == cluster;
    }
}

static void keep_those_for(Findings *findings, const ClusterReport *cluster)
{
    size_t kept = 0;

    FOR_EACH_IN(finding, *findings) {
        if (bears_on(finding, cluster)) {
            findings->items[kept++] = *finding;
        } else {
            free(finding->message);
            free(finding->remedy);
        }
    }
    findings->count = kept;
}

Findings check_report(const Report *report, const CheckContext *context)
{
    Findings findings = { 0 };

    check_itself(&findings, report, context);
    check_sizing(&findings, report, context);
    check_clusters(&findings, report, context);
    check_units(&findings, report, context);
    check_cgroups(&findings, report);
    check_pools(&findings, report, context);
    check_knobs(&findings, report, context);
    check_failing_starts(&findings, report, context);
    if (context->only)
        keep_those_for(&findings, context->only);
    return findings;
}
