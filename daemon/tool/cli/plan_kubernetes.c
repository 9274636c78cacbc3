/* A plan as the `resources` of each cluster's container. The pod runs elsewhere, so this machine's memory
 * and pools have no say. */
#include "report/fields.h"
#include "report/json.h"
#include "tool/cli/cli.h"
#include "tool/cli/print.h"

#define USUAL_PAGE_BYTES MiB(2)

/* With PostgreSQL's defaults, 100 backends at work_mem and three autovacuum workers stay under this. */
#define WORKING_BYTES_MIN GiB(1)
#define WORKING_SHARE 4

/* In the largest unit that divides it, which is how the kubelet names a page size. */
static SizeText quantity(uint64_t bytes)
{
    static const char *const units[] = { "", "Ki", "Mi", "Gi", "Ti" };
    SizeText size;
    size_t unit = 0;

    for (; bytes % 1024 == 0 && unit + 1 < ARRAY_SIZE(units); unit++)
        bytes /= 1024;
    PRINT(size.text, "%" PRIu64 "%s", bytes, units[unit]);
    return size;
}

uint64_t kubernetes_page_bytes(const ClusterReport *cluster)
{
    if (cluster->huge_pages == MODE_OFF || cluster->reason.id == REASON_SYSV)
        return 0;
    return cluster->huge_page_size_bytes.value ? cluster->huge_page_size_bytes.value : USUAL_PAGE_BYTES;
}

/* In ASCII, since YAML ends a comment at Unicode's line separators too. */
static void print_heading(const ClusterReport *cluster, uint64_t segment_bytes)
{
    AUTO_FREE char *printable = text_printable(cluster->name);
    json_auto_t *name = json_text(printable);

    printf("# Cluster ");
    json_dumpf(name, stdout, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    if (cluster->version.known)
        printf(", PostgreSQL %" PRIu64, cluster->version.value);
    printf(": a segment of %s%s (sizing: %s).\n", SIZE(segment_bytes),
           cluster->extension_overhead_bytes ? " with extension_overhead" : "", sizing_name(cluster->sizing));
}

static void print_resources(const ClusterReport *cluster, uint64_t page_bytes)
{
    static const char *const keys[] = { "requests", "limits" };
    uint64_t segment_bytes = size_add(cluster->segment_bytes.value, cluster->extension_overhead_bytes);
    uint64_t whole_bytes = round_up(segment_bytes, page_bytes ? page_bytes : MiB(1));
    uint64_t working_bytes = MAX(round_up(segment_bytes / WORKING_SHARE, MiB(1)), WORKING_BYTES_MIN);

    print_heading(cluster, segment_bytes);
    if (page_bytes)
        printf("# Huge pages: %" PRIu64 " of %s, which must be the node's default size or huge_page_size.\n",
               pages_for(segment_bytes, page_bytes), SIZE(page_bytes));
    else
        printf("# Huge pages: none, since it has %s.\n",
               cluster->huge_pages == MODE_OFF ? "huge_pages = off" : "shared_memory_type = sysv");
    printf("# Memory: %s for backends and page cache (a quarter of the segment, and at least %s),\n",
           quantity(working_bytes).text, quantity(WORKING_BYTES_MIN).text);
    printf("# and %s for the segment%s.\n", quantity(whole_bytes).text,
           page_bytes ? ", since newer nodes count huge pages as memory too" : "");
    printf("# The first part is a rule of thumb: raise it with work_mem and max_connections.\n");

    /* Kubernetes wants the two equal for huge pages; equal memory keeps the pod from being evicted for it. */
    printf("resources:\n");
    FOR_EACH(key, keys, ARRAY_SIZE(keys)) {
        printf("  %s:\n", *key);
        if (page_bytes)
            printf("    hugepages-%s: %s\n", quantity(page_bytes).text, quantity(whole_bytes).text);
        printf("    memory: %s\n", quantity(size_add(working_bytes, whole_bytes)).text);
    }
}

/* Warns only of the cluster's size. The plan's other warnings are about this machine, and the pod runs
 * elsewhere. */
static void warn_of_size(const ClusterReport *cluster)
{
    if (cluster->sizing == SIZING_NONE)
        warn_user("%s: %s", cluster->name, reason_text(&cluster->reason).text);
    else if (cluster->sizing_problem.cause[0])
        warn_user("%s: its size is not exact: %s", cluster->name, cluster->sizing_problem.cause);
    if (cluster->sizing_warning[0])
        warn_user("warning: %s: %s", cluster->name, cluster->sizing_warning);
}

static bool could_be_page_size(uint64_t bytes)
{
    return bytes >= KiB(64) && __builtin_popcountll(bytes) == 1;
}

int plan_print_kubernetes(const Report *report)
{
    int exit_code = EXIT_DONE;
    size_t printed = 0;
    bool is_about_one = report_find_what_if(report);

    FOR_EACH_IN(problem, report->problems)
        warn_user("warning: %s", reason_text(problem).text);
    FOR_EACH_IN(cluster, report->clusters) {
        uint64_t page_bytes = kubernetes_page_bytes(cluster);

        if (is_about_one && !cluster->what_if)
            continue;
        warn_of_size(cluster);
        if (cluster->sizing == SIZING_NONE) {
            if (cluster->managed && exit_code == EXIT_DONE)
                exit_code = EXIT_SHORT;
        } else if (page_bytes && !could_be_page_size(page_bytes)) {
            exit_code =
                fail(EXIT_USAGE, "%s: its huge_page_size is %s, which no node offers; set 2MB, 1GB or 0",
                     cluster->name, SIZE(page_bytes));
        } else {
            if (printed++)
                puts("---");
            print_resources(cluster, page_bytes);
        }
    }
    if (!printed && exit_code == EXIT_DONE)
        return fail(EXIT_USAGE, "there is no cluster to print resources for; describe one with "
                                "-c shared_buffers=8GB or --postgresql-conf FILE");
    return exit_code;
}
