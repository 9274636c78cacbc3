/* Findings on clusters whose size is not exact. */
#include "tool/check/checks.h"

static bool could_not_look(ReasonId problem)
{
    return problem == REASON_UNREADABLE || problem == REASON_UNTRUSTED || problem == REASON_NO_ANSWER;
}

/* Whether doubt about a cluster's size is worth a finding. It is not for a cluster that hugekeep does not
 * serve, or that is dormant. */
static bool size_matters(const ClusterReport *cluster)
{
    if (cluster->wants_pages || (cluster->due != TRUTH_NO && fails_by_its_files(cluster)))
        return true;
    if (cluster->sizing == SIZING_NONE)
        return cluster->managed && cluster->reason.id == cluster->sizing_problem.id;

    /* It had huge_pages = off or System V memory when its config was last read, and that cannot be read now.
     * It may have come to need pages since. */
    bool had_no_use = cluster->reason.id == REASON_HUGE_PAGES_OFF || cluster->reason.id == REASON_SYSV;
    return had_no_use && cluster->sizing == SIZING_LAST && could_not_look(cluster->sizing_problem.id);
}

static void add_problem(Findings *findings, const ClusterReport *cluster)
{
    static const struct {
        FindingId id;
        const char *lead;
    } kinds[] = {
        [SIZING_NONE] = { FINDING_UNSIZED, "its size is not known, so it gets no pages" },
        [SIZING_EXACT] = { FINDING_STALE_SIZE, "its size may be out of date" },
        [SIZING_ESTIMATE] = { FINDING_ESTIMATED, "its size is an estimate" },
        [SIZING_LAST] = { FINDING_STALE_SIZE, "its size is the last one known" },
    };
    const Reason *problem = &cluster->sizing_problem;
    bool fails = fails_by_its_files(cluster);
    const char *lead = fails ? "its next start will fail" : kinds[cluster->sizing].lead;

    findings_add(findings, kinds[cluster->sizing].id, fails ? SEVERITY_CRITICAL : SEVERITY_WARNING, cluster,
                 text_format("%s%s%s", lead, problem->cause[0] ? ": " : "", problem->cause),
                 remedy_of(problem));
}

static void check_cluster(Findings *findings, const ClusterReport *cluster, bool is_unprivileged)
{
    bool is_unsized = cluster->sizing == SIZING_NONE;

    if (cluster->reason.id == REASON_NO_SUCH_CLUSTER) {
        findings_add(findings, FINDING_UNSIZED, SEVERITY_WARNING, cluster, text_copy(cluster->reason.cause),
                     remedy_of(&cluster->reason));
        return;
    }
    if (!size_matters(cluster) || !(is_unsized || cluster->sizing_problem.cause[0]))
        return;

    /* A monitoring user can never read a data directory, and goes by the size on record. So that is a finding
     * only if no size is on record. */
    bool is_hidden = is_unprivileged && cluster->sizing_problem.id == REASON_UNREADABLE;
    if (!is_hidden)
        add_problem(findings, cluster);
    else if (is_unsized)
        findings_add(findings, FINDING_UNSIZED, SEVERITY_UNKNOWN, cluster,
                     text_copy("this user cannot read its files, and no size is on record"),
                     text_copy("Start the daemon, or run " RUN_APPLY " once."));
}

void check_sizing(Findings *findings, const Report *report, const CheckContext *context)
{
    FOR_EACH_IN(cluster, report->clusters)
        check_cluster(findings, cluster, check_is_unprivileged(report, context));
}
