/* Findings on the units that start servers. */
#include "tool/check/checks.h"

static bool is_covered(const ClusterReport *cluster)
{
    ReasonId reason = cluster->reason.id;

    if (reason == REASON_OTHER_USER)
        return false;
    /* These are meant to go without pages: by their own settings, or by `enabled = no` in root's config. */
    if (cluster->huge_pages == MODE_OFF || reason == REASON_SYSV || reason == REASON_DISABLED)
        return true;
    return cluster->next_start_fits == TRUTH_YES || cluster->next_start_on_demand;
}

static void add_unknown(Findings *findings, const Unit *unit)
{
    findings_add(
        findings, FINDING_UNIT_UNCOVERED, SEVERITY_WARNING, NULL,
        text_format(
            "%s starts a server that may get no huge pages, since hugekeep cannot tell its cluster: %s",
            unit->name, unit->problem.cause),
        remedy_of(&unit->problem));
}

/* The unit's cluster belongs to a user who is not served. The daemon would refuse its request, so the remedy
 * is a section in the config, and not an ExecStartPre=. */
static void add_unserved(Findings *findings, const Unit *unit, const ClusterReport *cluster,
                         const char *config_file)
{
    findings_add(
        findings, FINDING_UNIT_UNCOVERED, SEVERITY_WARNING, cluster,
        text_format("%s starts it, but it gets no pages, since it %s", unit->name, cluster->reason.cause),
        text_format("Add the lines `[cluster %s]` and `enabled = yes` to %s, or `enabled = no` to leave it "
                    "without. Then run " RUN_APPLY ".",
                    cluster->name, config_file));
}

static void add_not_asking(Findings *findings, const Unit *unit, const ClusterReport *cluster)
{
    findings_add(
        findings, FINDING_UNIT_UNCOVERED, SEVERITY_WARNING, cluster,
        text_format("its huge pages are not ready, and %s does not ask hugekeep for them before a start",
                    unit->name),
        text_format("Write the lines `[Service]` and `ExecStartPre=-hugekeep ask --reserve --cluster %%n` to "
                    "/etc/systemd/system/%s.d/ask.conf. Then run `systemctl daemon-reload`.",
                    unit->name));
}

/* Whether an unprivileged caller cannot tell if the unit's start would fit. The findings `unseen` and
 * `unsized` report that already. */
static bool is_out_of_sight(const Unit *unit, const ClusterReport *cluster)
{
    if (cluster)
        return cluster->managed && cluster->next_start_fits == TRUTH_UNKNOWN;
    return unit->problem.id == REASON_UNREADABLE;
}

void check_units(Findings *findings, const Report *report, const CheckContext *context)
{
    FOR_EACH_IN(unit, report->units) {
        const ClusterReport *cluster = report_find_cluster(report, unit->cluster);

        if (unit->asks || (cluster && is_covered(cluster)))
            continue;
        if (check_is_unprivileged(report, context) && is_out_of_sight(unit, cluster))
            continue;
        if (!cluster)
            add_unknown(findings, unit);
        else if (cluster->reason.id == REASON_OTHER_USER)
            add_unserved(findings, unit, cluster, context->config_file);
        else
            add_not_asking(findings, unit, cluster);
    }
}
