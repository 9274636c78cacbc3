#include "tool/cli/cells.h"

void cell_name_and_state(Table *table, const ClusterReport *cluster)
{
    static const char *const states[] = {
        [TRUTH_UNKNOWN] = "unknown", [TRUTH_NO] = "stopped", [TRUTH_YES] = "running"
    };

    table_add(table, PLAIN, "%s", cluster->name);
    table_add(table, PLAIN, "%s", states[cluster->running]);
}

void cell_pages(Table *table, Count pages, Count page_bytes)
{
    if (pages.value)
        table_add(table, PLAIN, "%" PRIu64 " x %s", pages.value, SIZE(page_bytes.value));
    else
        table_add(table, PLAIN, "-");
}

void cell_sizing(Table *table, Sizing sizing)
{
    static const char *const words[] = {
        [SIZING_NONE] = "-",
        [SIZING_EXACT] = "exactly",
        [SIZING_ESTIMATE] = "by estimate",
        [SIZING_LAST] = "last known",
    };

    table_add(table, PLAIN, "%s", words[sizing]);
}

static void print_reason(const char *name, const Reason *reason)
{
    if (reason->cause[0])
        print_line(name, reason_text(reason).text);
}

void print_reasons(const Report *report)
{
    FOR_EACH_IN(cluster, report->clusters) {
        print_reason(cluster->name, &cluster->reason);
        if (cluster->sizing_problem.id != cluster->reason.id)
            print_reason(cluster->name, &cluster->sizing_problem);
    }
    FOR_EACH_IN(reserve, report->reserves)
        print_reason(reserve->name, &reserve->reason);
}

void print_lack_of_clusters(const Report *report)
{
    if (report->clusters.count)
        return;
    if (report->problems.count)
        print_line(NULL, "No PostgreSQL cluster was found, but not every place could be looked at.");
    else
        print_line(NULL, "No PostgreSQL cluster was found.");
}
