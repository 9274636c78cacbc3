#include "tool/check/check.h"

#include "tool/check/cgroups.h"
#include "tool/check/clusters.h"
#include "tool/check/itself.h"
#include "tool/check/pools.h"
#include "tool/check/settings.h"
#include "tool/check/sizing.h"
#include "tool/check/units.h"

Findings check_report(const Report *report, const CheckContext *context)
{
    Findings findings = { 0 };

    check_itself(&findings, report, context);
    check_sizing(&findings, report, context);
    check_clusters(&findings, report, context);
    check_units(&findings, report, context);
    check_cgroups(&findings, report);
    check_pools(&findings, report, context);
    check_settings(&findings, report, context);
    return findings;
}
