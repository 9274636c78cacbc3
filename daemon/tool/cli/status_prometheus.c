/* A status and its findings, in Prometheus's text format. What is not known has no sample. */
#include "report/fields.h"
#include "tool/cli/print.h"

/* One metric of one pool, node or cluster. Past the last metric, `name` is NULL. */
typedef struct {
    const char *name;
    Count value;
    const char *help;
    uint64_t page_bytes; /* for a cluster's page_size label; or 0 */
} Sample;

static Count bytes_of(uint64_t pages, uint64_t page_bytes)
{
    return count_if(true, size_mul(pages, page_bytes));
}

static Count bytes_if_known(Count pages, uint64_t page_bytes)
{
    return count_if(pages.known, size_mul(pages.value, page_bytes));
}

static Count one_if(Truth truth)
{
    return count_if(truth != TRUTH_UNKNOWN, truth == TRUTH_YES);
}

static Sample pool_sample(const PoolReport *pool, size_t metric)
{
    uint64_t page = pool->page_bytes;
    const Sample samples[] = {
        { "pool_size_bytes", bytes_of(pool->total, page), .help = "All of the pool, with surplus pages." },
        { "pool_free_bytes", bytes_of(pool->free, page),
          .help = "Not touched yet, whether reserved or not." },
        { "pool_reserved_bytes", bytes_of(pool->reserved, page),
          .help = "Mapped by a process and not touched yet." },
        { "pool_surplus_bytes", bytes_of(pool->surplus, page),
          .help = "In use beyond the pool's set size; lost once freed." },
        { "pool_available_bytes", bytes_of(pool->available, page), .help = "What a new mapping can have." },
        { "pool_needed_bytes", bytes_if_known(pool->needed, page),
          .help = "What the clusters' next starts and the reserves need." },
        { "pool_idle_bytes", bytes_if_known(pool->idle, page), .help = "Neither in use nor planned for." },
        { "pool_on_demand_bytes", bytes_if_known(pool->on_demand, page),
          .help = "What the daemon lets the kernel add when a server maps it." },
        { 0 },
    };
    return samples[metric];
}

static Sample node_sample(const NodeReport *node, uint64_t page, size_t metric)
{
    const Sample samples[] = {
        { "node_size_bytes", bytes_of(node->total, page), .help = "A NUMA node's share of the pool." },
        { "node_free_bytes", bytes_of(node->free, page),
          .help = "Of a NUMA node's share, what is not touched yet." },
        { "node_surplus_bytes", bytes_of(node->surplus, page),
          .help = "Of a NUMA node's share, what is surplus." },
        { 0 },
    };
    return samples[metric];
}

static Sample cluster_sample(const ClusterReport *cluster, size_t metric)
{
    uint64_t page = cluster->page_bytes.value, mapped_page = cluster->mapped_page_bytes.value;
    const Sample samples[] = {
        { "cluster_running", one_if(cluster->running), .help = "1 if the cluster runs." },
        { "cluster_wants_huge_pages", count_if(true, cluster->wants_pages),
          .help = "1 if pages are planned for the cluster." },
        { "cluster_on_huge_pages", one_if(cluster->on_huge_pages),
          .help = "1 if the running cluster is wholly on the pool." },
        { "cluster_next_start_fits", one_if(cluster->next_start_fits),
          .help = "1 if its next start would get huge pages." },
        { "cluster_next_start_on_demand", count_if(true, cluster->next_start_on_demand),
          .help = "1 if its next start depends on pages that the kernel makes on demand." },
        { "cluster_segment_bytes", cluster->segment_bytes, .help = "The shared memory of its next start." },
        { "cluster_needed_bytes", bytes_if_known(cluster->pages, page),
          "The whole huge pages that its next start needs.", page },
        { "cluster_mapped_bytes", bytes_if_known(cluster->mapped_pages, mapped_page),
          "The huge pages that it has now.", mapped_page },
        { "cluster_processes", cluster->processes, .help = "The processes of its running server." },
        { "cluster_page_table_bytes", cluster->page_table_bytes,
          .help = "The page tables of all of those processes." },
        { 0 },
    };
    return samples[metric];
}

static void print_head(const char *name, const char *help)
{
    printf("# HELP hugekeep_%s %s\n# TYPE hugekeep_%s gauge\n", name, help, name);
}

/* False past the last metric. Any sample of a metric has its name and its help. */
static bool begin_metric(Sample sample)
{
    if (sample.name)
        print_head(sample.name, sample.help);
    return sample.name != NULL;
}

/* Escaped as on a terminal, and a name's own backslashes too, so that two clusters never share a series. */
static void print_label(const char *before, const char *name, const char *bytes)
{
    AUTO_FREE char *text = text_to_utf8(bytes);
    AUTO_FREE char *value = text_printable_without(text, "\\");

    printf("%s%s=\"", before, name);
    for (const char *at = value; *at; at++)
        printf("%s%c", strchr("\\\"", *at) ? "\\" : "", *at);
    putchar('"');
}

/* `node` may be NULL. */
static void print_pool_sample(Sample sample, const PoolReport *pool, const NodeReport *node)
{
    if (!sample.value.known)
        return;
    printf("hugekeep_%s", sample.name);
    print_label("{", "page_size", SIZE(pool->page_bytes));
    if (node)
        printf(",node=\"%" PRIu64 "\"", node->node);
    printf("} %" PRIu64 "\n", sample.value.value);
}

static void print_cluster_sample(Sample sample, const ClusterReport *cluster)
{
    if (!sample.value.known)
        return;
    printf("hugekeep_%s", sample.name);
    print_label("{", "cluster", cluster->name);
    if (sample.page_bytes)
        print_label(",", "page_size", SIZE(sample.page_bytes));
    printf("} %" PRIu64 "\n", sample.value.value);
}

/* The format wants all samples of a metric together. */
static void print_samples(const Report *report)
{
    for (size_t metric = 0; begin_metric(pool_sample(&(PoolReport){ 0 }, metric)); metric++)
        FOR_EACH_IN(pool, report->pools)
            print_pool_sample(pool_sample(pool, metric), pool, NULL);
    for (size_t metric = 0; begin_metric(node_sample(&(NodeReport){ 0 }, 0, metric)); metric++)
        FOR_EACH_IN(pool, report->pools)
            FOR_EACH_IN(node, pool->nodes)
                print_pool_sample(node_sample(node, pool->page_bytes, metric), pool, node);
    for (size_t metric = 0; begin_metric(cluster_sample(&(ClusterReport){ .managed = false }, metric));
         metric++)
        FOR_EACH_IN(cluster, report->clusters)
            print_cluster_sample(cluster_sample(cluster, metric), cluster);
}

/* A series for each of the names, of which the chosen one is 1. There is none where nothing is known. */
static void print_choice(const ClusterReport *cluster, const char *label, const char *const *names,
                         unsigned chosen)
{
    if (!chosen)
        return;
    for (unsigned choice = 1; names[choice]; choice++) {
        printf("hugekeep_cluster_%s", label);
        print_label("{", "cluster", cluster->name);
        print_label(",", label, names[choice]);
        printf("} %d\n", choice == chosen);
    }
}

static void print_choices(const Report *report)
{
    print_head("cluster_backing",
               "1 for the pages that the running cluster is on: pool, mixed, thp or small.");
    FOR_EACH_IN(cluster, report->clusters)
        print_choice(cluster, "backing", BACKING_NAMES, cluster->backing);
    print_head("cluster_next_start",
               "1 for what its next start would come to: pool, on-demand, no-pool or fails.");
    FOR_EACH_IN(cluster, report->clusters)
        print_choice(cluster, "next_start", NEXT_START_NAMES, cluster->next_start);
}

static size_t count_same_labels(const Finding *findings, size_t count, const Finding *like)
{
    size_t same = 0;

    FOR_EACH(finding, findings, count)
        same += finding->id == like->id && finding->severity == like->severity &&
                finding->cluster == like->cluster;
    return same;
}

static void print_findings(const Findings *findings)
{
    print_head("findings", "What `hugekeep check` finds; there is no series for what it does not find.");
    for (size_t i = 0; i < findings->count; i++) {
        const Finding *finding = &findings->items[i];
        bool is_printed = count_same_labels(findings->items, i, finding) > 0;
        if (is_printed)
            continue;
        print_label("hugekeep_findings{", "id", finding_name(finding->id));
        print_label(",", "severity", severity_name(finding->severity));
        if (finding->cluster)
            print_label(",", "cluster", finding->cluster->name);
        printf("} %zu\n", count_same_labels(findings->items, findings->count, finding));
    }
}

void status_print_prometheus(const Report *report, const Findings *findings)
{
    print_head("info", "hugekeep's version, and the mode of transparent huge pages.");
    print_label("hugekeep_info{", "version", VERSION);
    print_label(",", "thp", report->thp);
    puts("} 1");
    print_head("daemon_up", "1 if the daemon answered.");
    printf("hugekeep_daemon_up %d\n", report->daemon);
    print_head("check_status", "The exit code of `hugekeep check`: 0 OK, 1 warning, 2 critical, 3 unknown.");
    printf("hugekeep_check_status %d\n", (int)findings_worst(findings));
    print_findings(findings);
    print_samples(report);
    print_choices(report);
}
