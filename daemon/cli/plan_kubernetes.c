/* A plan as the `resources` of each cluster's container. The pod runs elsewhere, so this machine's memory
 * and pools have no say. */
#include "base/file.h"
#include "cli/cli.h"
#include "postgres/json.h"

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

static uint64_t round_up(uint64_t bytes, uint64_t step_bytes)
{
    return size_mul(pages_for(bytes, step_bytes), step_bytes);
}

/* 0 for a cluster that takes no huge pages. */
static uint64_t page_bytes_of(const json_t *cluster)
{
    uint64_t page_bytes = json_count_at(cluster, "huge_page_size_bytes");

    if (text_equal(json_string_at(cluster, "huge_pages"), "off") ||
        text_equal(json_string_at(cluster, "reason_id"), "sysv"))
        return 0;
    return page_bytes ? page_bytes : USUAL_PAGE_BYTES;
}

/* In ASCII, since YAML ends a comment at Unicode's line separators too. */
static void print_heading(const json_t *cluster, uint64_t segment_bytes)
{
    uint64_t version = json_count_at(cluster, "version");
    AUTO_FREE char *printable = text_printable(json_string_at(cluster, "name"));
    json_auto_t *name = json_text(printable);

    printf("# Cluster ");
    json_dumpf(name, stdout, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    printf("%s: a segment of %s%s (sizing: %s).\n", version ? PATH(", PostgreSQL %" PRIu64, version) : "",
           SIZE(segment_bytes),
           json_count_at(cluster, "extension_overhead_bytes") ? " with extension_overhead" : "",
           json_string_at(cluster, "sizing"));
}

static void print_resources(const json_t *cluster, uint64_t page_bytes)
{
    uint64_t segment_bytes =
        size_add(json_count_at(cluster, "segment_bytes"), json_count_at(cluster, "extension_overhead_bytes"));
    bool is_always_huge = page_bytes && text_equal(json_string_at(cluster, "huge_pages"), "on");
    uint64_t small_bytes = is_always_huge ? 0 : round_up(segment_bytes, MiB(1));
    uint64_t working_bytes = MAX(round_up(segment_bytes / WORKING_SHARE, MiB(1)), WORKING_BYTES_MIN);

    print_heading(cluster, segment_bytes);
    if (page_bytes)
        printf("# Huge pages: %" PRIu64 " of %s, which must be the node's default size or huge_page_size.\n",
               pages_for(segment_bytes, page_bytes), SIZE(page_bytes));
    else
        printf("# Huge pages: none, since it has %s.\n",
               text_equal(json_string_at(cluster, "huge_pages"), "off") ? "huge_pages = off"
                                                                        : "shared_memory_type = sysv");
    printf("# Memory: %s for backends and page cache (a quarter of the segment, and at least %s),\n",
           quantity(working_bytes).text, quantity(WORKING_BYTES_MIN).text);
    if (is_always_huge)
        printf("# and none for the segment, since huge_pages = on never falls back to small pages.\n");
    else
        printf("# and %s for the segment%s.\n", quantity(small_bytes).text,
               page_bytes ? ", in case huge_pages = try falls back to small pages" : "");
    printf("# The first part is a rule of thumb: raise it with work_mem and max_connections.\n");

    /* Kubernetes wants the two equal for huge pages; equal memory keeps the pod from being evicted for it. */
    printf("resources:\n");
    for (int is_limit = 0; is_limit <= 1; is_limit++) {
        printf("  %s:\n", is_limit ? "limits" : "requests");
        if (page_bytes)
            printf("    hugepages-%s: %s\n", quantity(page_bytes).text,
                   quantity(round_up(segment_bytes, page_bytes)).text);
        printf("    memory: %s\n", quantity(size_add(working_bytes, small_bytes)).text);
    }
}

/* The other warnings are about this machine. */
static void warn_of_size(const json_t *report, const json_t *cluster)
{
    const char *name = json_string_at(cluster, "name");
    json_t *warning;
    size_t index;

    if (!json_count_at(cluster, "segment_bytes"))
        warn_user("%s: %s", name, json_string_at(cluster, "reason"));
    else if (*json_string_at(cluster, "sizing_problem"))
        warn_user("%s: its size is not exact: %s", name, json_string_at(cluster, "sizing_problem"));
    json_array_foreach(json_object_get(report, "warnings"), index, warning)
        if (text_after(json_string_value(warning), PATH("%s: ", name)))
            warn_user("warning: %s", json_string_value(warning));
}

int plan_print_kubernetes(const json_t *report)
{
    int exit_code = EXIT_DONE;
    size_t index, printed = 0;
    json_t *cluster;

    json_array_foreach(json_object_get(report, "clusters"), index, cluster) {
        uint64_t page_bytes = page_bytes_of(cluster);

        warn_of_size(report, cluster);
        if (!json_count_at(cluster, "segment_bytes")) {
            if (json_true_at(cluster, "managed") && exit_code == EXIT_DONE)
                exit_code = EXIT_SHORT;
        } else if (page_bytes && (page_bytes < KiB(64) || __builtin_popcountll(page_bytes) != 1)) {
            exit_code =
                fail(EXIT_USAGE, "%s: its huge_page_size is %s, which no node offers; set 2MB, 1GB or 0",
                     json_string_at(cluster, "name"), SIZE(page_bytes));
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
