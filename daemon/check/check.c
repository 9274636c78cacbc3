#include "check/check.h"

#include "check/cgroups.h"
#include "check/clusters.h"
#include "check/itself.h"
#include "check/pools.h"
#include "check/settings.h"
#include "check/sizing.h"
#include "check/units.h"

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
