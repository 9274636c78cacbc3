/* status and its findings, in Prometheus's text format. What is not known has no sample. */
#include "cli/findings.h"
#include "postgres/json.h"

typedef enum {
    AS_IT_IS,
    PAGES_AS_BYTES,
    MAPPED_PAGES_AS_BYTES
} Scale;

typedef struct {
    const char *name, *key;
    Scale scale;
    const char *help;
} Metric;

static const Metric POOL_METRICS[] = {
    { "pool_size_bytes", "total", PAGES_AS_BYTES, "All of the pool, with surplus pages." },
    { "pool_free_bytes", "free", PAGES_AS_BYTES, "Not touched yet, whether reserved or not." },
    { "pool_reserved_bytes", "reserved", PAGES_AS_BYTES, "Mapped by a process and not touched yet." },
    { "pool_surplus_bytes", "surplus", PAGES_AS_BYTES,
      "In use beyond the pool's set size; lost once freed." },
    { "pool_available_bytes", "available", PAGES_AS_BYTES, "What a new mapping can have." },
    { "pool_needed_bytes", "needed", PAGES_AS_BYTES,
      "What the clusters' next starts and the reserves need." },
    { "pool_idle_bytes", "idle", PAGES_AS_BYTES, "Neither in use nor planned for." },
};

static const Metric NODE_METRICS[] = {
    { "node_size_bytes", "total", PAGES_AS_BYTES, "A NUMA node's share of the pool." },
    { "node_free_bytes", "free", PAGES_AS_BYTES, "Of a NUMA node's share, what is not touched yet." },
    { "node_surplus_bytes", "surplus", PAGES_AS_BYTES, "Of a NUMA node's share, what is surplus." },
};

static const Metric CLUSTER_METRICS[] = {
    { "cluster_running", "running", AS_IT_IS, "1 if the cluster runs." },
    { "cluster_wants_huge_pages", "wants_pages", AS_IT_IS, "1 if pages are planned for the cluster." },
    { "cluster_on_huge_pages", "on_huge_pages", AS_IT_IS, "1 if the running cluster is on huge pages." },
    { "cluster_next_start_fits", "next_start_fits", AS_IT_IS, "1 if its next start would get huge pages." },
    { "cluster_segment_bytes", "segment_bytes", AS_IT_IS, "The shared memory of its next start." },
    { "cluster_needed_bytes", "pages", PAGES_AS_BYTES, "The whole huge pages that its next start needs." },
    { "cluster_mapped_bytes", "mapped_pages", MAPPED_PAGES_AS_BYTES, "The huge pages that it has now." },
};

static void print_head(const char *name, const char *help)
{
    printf("# HELP hugekeep_%s %s\n# TYPE hugekeep_%s gauge\n", name, help, name);
}

/* A name is the same UTF-8 as in JSON, so two clusters never share a series. */
static void print_label(const char *before, const char *name, const char *value)
{
    printf("%s%s=\"", before, name);
    for (; *value; value++)
        if (strchr("\\\"\n", *value))
            printf("\\%c", *value == '\n' ? 'n' : *value);
        else
            putchar(*value);
    putchar('"');
}

/* `pool` is NULL for a cluster. */
static void print_sample(const Metric *metric, const json_t *item, const json_t *pool)
{
    const json_t *value = json_object_get(item, metric->key);
    uint64_t page_bytes = json_count_at(
        pool ? pool : item, metric->scale == MAPPED_PAGES_AS_BYTES ? "mapped_page_bytes" : "page_bytes");

    if (!json_is_integer(value) && !json_is_boolean(value))
        return;
    printf("hugekeep_%s", metric->name);
    if (pool)
        print_label("{", "page_size", SIZE(page_bytes));
    else
        print_label("{", "cluster", json_string_at(item, "name"));
    if (pool && item != pool)
        printf(",node=\"%" PRIu64 "\"", json_count_at(item, "node"));
    if (!pool && metric->scale != AS_IT_IS && page_bytes)
        print_label(",", "page_size", SIZE(page_bytes));
    printf("} %" PRIu64 "\n", size_mul(json_count_at(item, metric->key) + json_is_true(value),
                                       metric->scale == AS_IT_IS ? 1 : page_bytes));
}

static void print_items(const json_t *status)
{
    json_t *item, *node;
    size_t index, at;

    FOR_EACH(metric, POOL_METRICS, ARRAY_SIZE(POOL_METRICS)) {
        print_head(metric->name, metric->help);
        json_array_foreach(json_object_get(status, "pools"), index, item)
            print_sample(metric, item, item);
    }
    FOR_EACH(metric, NODE_METRICS, ARRAY_SIZE(NODE_METRICS)) {
        print_head(metric->name, metric->help);
        json_array_foreach(json_object_get(status, "pools"), index, item)
            json_array_foreach(json_object_get(item, "nodes"), at, node)
                print_sample(metric, node, item);
    }
    FOR_EACH(metric, CLUSTER_METRICS, ARRAY_SIZE(CLUSTER_METRICS)) {
        print_head(metric->name, metric->help);
        json_array_foreach(json_object_get(status, "clusters"), index, item)
            print_sample(metric, item, NULL);
    }
}

static bool share_labels(const json_t *a, const json_t *b)
{
    return json_equal(json_object_get(a, "id"), json_object_get(b, "id")) &&
           json_equal(json_object_get(a, "severity"), json_object_get(b, "severity")) &&
           json_equal(json_object_get(a, "cluster"), json_object_get(b, "cluster"));
}

static void print_findings(const json_t *findings)
{
    size_t count = 0, index;
    json_t *finding;

    print_head("findings", "What `hugekeep check` finds; there is no series for what it does not find.");
    json_array_foreach(findings, index, finding) {
        count++;
        if (share_labels(finding, json_array_get(findings, index + 1)))
            continue;
        print_label("hugekeep_findings{", "id", json_string_at(finding, "id"));
        print_label(",", "severity", json_string_at(finding, "severity"));
        if (*json_string_at(finding, "cluster"))
            print_label(",", "cluster", json_string_at(finding, "cluster"));
        printf("} %zu\n", TAKE(count, 0));
    }
}

void status_print_prometheus(const Options *options, const json_t *status)
{
    Severity worst;
    json_auto_t *findings = findings_of(options, status, &worst);

    print_head("info", "hugekeep's version, and the mode of transparent huge pages.");
    print_label("hugekeep_info{", "version", VERSION);
    print_label(",", "thp", json_string_at(status, "thp"));
    puts("} 1");
    print_head("daemon_up", "1 if the daemon answered.");
    printf("hugekeep_daemon_up %d\n", json_true_at(status, "daemon"));
    print_head("check_status", "The exit code of `hugekeep check`: 0 OK, 1 warning, 2 critical, 3 unknown.");
    printf("hugekeep_check_status %d\n", (int)worst);
    print_findings(findings);
    print_items(status);
}
