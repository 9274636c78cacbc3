/* hugekeep check, a monitoring plugin: one line with the worst severity and perfdata, then each finding with
 * its remedy. */
#include "report/fields.h"
#include "report/json.h"
#include "tool/cli/cli.h"
#include "tool/cli/fetch.h"

#define HEADLINE_FINDINGS_MAX 3
#define HEADLINE_NAME_BYTES_MAX 40

typedef struct {
    size_t running, on_huge_pages, unseen;
} ClusterCounts;

static ClusterCounts count_clusters(const Report *report)
{
    ClusterCounts counts = { 0 };

    FOR_EACH_IN(cluster, report->clusters) {
        counts.running += cluster->running == TRUTH_YES;
        counts.on_huge_pages += cluster->on_huge_pages == TRUTH_YES;
        counts.unseen += cluster->running == TRUTH_UNKNOWN;
    }
    return counts;
}

/* A monitor takes whatever follows a '|', on any line, for perfdata. */
static void print_safely(const char *text)
{
    AUTO_FREE char *printable = text_printable_without(text, "|");

    fputs(printable, stdout);
}

static void print_all_is_well(ClusterCounts counts)
{
    if (counts.running)
        printf("%zu of %zu running clusters on huge pages", counts.on_huge_pages, counts.running);
    else if (counts.unseen)
        fputs("no cluster is seen to run", stdout);
    else
        fputs("no cluster is running", stdout);
}

/* A long name is a path, whose end says the most. */
static void print_short_name(const char *name)
{
    size_t cut = size_sub(strlen(name), HEADLINE_NAME_BYTES_MAX);

    while (cut && (name[cut] & 0xC0) == 0x80)
        cut++;
    print_safely(MESSAGE(" (%s%s)", cut ? "..." : "", name + cut));
}

static void print_first_findings(const Findings *findings)
{
    for (size_t i = 0; i < MIN(findings->count, HEADLINE_FINDINGS_MAX); i++) {
        const Finding *finding = &findings->items[i];
        printf("%s%s", i ? ", " : "", finding_name(finding->id));
        if (finding->cluster)
            print_short_name(finding->cluster->name);
    }
    if (findings->count > HEADLINE_FINDINGS_MAX)
        printf(" and %zu more", findings->count - HEADLINE_FINDINGS_MAX);
}

static void print_pages(const char *label, const PoolReport *pool, uint64_t pages)
{
    printf(" %s_%s=%" PRIu64 "B;;;0", label, SIZE(pool->page_bytes), size_mul(pages, pool->page_bytes));
}

/* No label holds a cluster's name, which may be any bytes. */
static void print_perfdata(const Report *report, const Findings *findings, ClusterCounts counts)
{
    printf(" | findings=%zu;;;0 running=%zu;;;0 on_huge_pages=%zu;;;0", findings->count, counts.running,
           counts.on_huge_pages);
    FOR_EACH_IN(pool, report->pools) {
        print_pages("total", pool, pool->total);
        print_pages("available", pool, pool->available);
        print_pages("surplus", pool, pool->surplus);
        if (pool->idle.known)
            print_pages("idle", pool, pool->idle.value);
    }
    putchar('\n');
}

static void print_text(const Options *options, const Report *report, const Findings *findings)
{
    static const char *const words[] = { "OK", "WARNING", "CRITICAL", "UNKNOWN" };
    ClusterCounts counts = count_clusters(report);

    printf("HUGEKEEP %s - ", words[findings_worst(findings)]);
    if (findings->count)
        print_first_findings(findings);
    else
        print_all_is_well(counts);
    if (options->cluster && report->clusters.items->next_start)
        printf("; next start: %s", NEXT_START_NAMES[report->clusters.items->next_start]);
    print_perfdata(report, findings, counts);
    FOR_EACH_IN(finding, *findings) {
        printf("\n%s (%s)\n  ", finding_name(finding->id), severity_name(finding->severity));
        print_safely(finding->message);
        fputs("\n  Remedy: ", stdout);
        print_safely(finding->remedy);
        putchar('\n');
    }
    if (report->observing && findings->count)
        puts("\nThe daemon is only observing (observe = yes), but `hugekeep apply` does change the host.");
}

static json_t *finding_to_json(const Finding *finding)
{
    const char *cluster = finding->cluster ? finding->cluster->name : NULL;

    return json_pack("{ss ss so so so}", "id", finding_name(finding->id), "severity",
                     severity_name(finding->severity), "cluster", json_text(cluster), "message",
                     json_text(finding->message), "remedy", json_text(finding->remedy));
}

/* `error` may be NULL. */
static json_t *findings_to_json(Severity worst, const Report *report, const Findings *findings,
                                const char *error)
{
    json_t *array = json_array(), *clusters = json_array();

    FOR_EACH_IN(finding, *findings)
        json_array_append_new(array, finding_to_json(finding));
    FOR_EACH_IN(cluster, report->clusters)
        json_array_append_new(clusters, json_pack("{so so}", "name", json_text(cluster->name), "next_start",
                                                  json_text(NEXT_START_NAMES[cluster->next_start])));
    return json_pack("{ss so so so}", "status", severity_name(worst), "findings", array, "clusters", clusters,
                     "error", json_text(error));
}

static int tell_failure(Format format, const Error *error)
{
    if (format == FORMAT_JSON) {
        print_json(findings_to_json(SEVERITY_UNKNOWN, &(Report){ 0 }, &(Findings){ 0 }, error->text));
    } else {
        print_safely(MESSAGE("HUGEKEEP UNKNOWN - %s", error->text));
        putchar('\n');
    }
    return SEVERITY_UNKNOWN;
}

int command_check(const Options *options)
{
    CLEANUP(report_free) Report report = { 0 };
    CLEANUP(findings_free) Findings findings = { 0 };
    Error error;

    if (fetch_findings(options, &report, &findings, &error) < 0)
        return tell_failure(options->format, &error);
    if (options->format == FORMAT_JSON)
        print_json(findings_to_json(findings_worst(&findings), &report, &findings, NULL));
    else
        print_text(options, &report, &findings);
    return (int)findings_worst(&findings);
}
