#include "tool/cli/plan_output.h"

#include "report/fields.h"
#include "tool/cli/output.h"
#include "tool/cli/plan_kubernetes.h"
#include "tool/cli/plan_static.h"
#include "tool/cli/plan_text.h"

/* Text has the reasons in it; a format for programs leaves a person only stderr. */
static void warn_of_reasons(const Report *report)
{
    FOR_EACH_IN(cluster, report->clusters) {
        const Reason *reason = &cluster->reason, *problem = &cluster->sizing_problem;
        if (reason->cause[0] && (report->is_short || problem->cause[0]))
            warn_user("%s: %s", cluster->name, reason_text(reason).text);
        if (problem->cause[0] && problem->id != reason->id)
            warn_user("%s: %s", cluster->name, reason_text(problem).text);
    }
    FOR_EACH_IN(reserve, report->reserves)
        if (report->is_short && reserve->reason.cause[0])
            warn_user("%s: %s", reserve->name, reason_text(&reserve->reason).text);
}

int plan_print(Format format, const Report *report, bool is_done)
{
    switch (format) {
    case FORMAT_KUBERNETES:
        return plan_print_kubernetes(report);
    case FORMAT_TEXT:
        plan_print_text(report, is_done);
        break;
    case FORMAT_CMDLINE:
        plan_print_cmdline(report);
        break;
    case FORMAT_SYSCTL:
        plan_print_sysctl(report);
        break;
    default:
        print_json(report_to_json(report, VIEW_PLAN));
    }
    if (format != FORMAT_TEXT)
        warn_of_reasons(report);
    FOR_EACH_IN(warning, report->warnings)
        warn_user("warning: %s", *warning);
    FOR_EACH_IN(error, report->errors)
        warn_user("%s", *error);

    if (report->errors.count)
        return EXIT_FAILED;
    return report->is_short ? EXIT_SHORT : EXIT_DONE;
}
