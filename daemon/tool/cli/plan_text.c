#include "tool/cli/plan_text.h"

#include "tool/cli/cells.h"

/* A "no" is bad only for something that needs pages. */
static void add_granted(Table *table, bool granted, Count pages)
{
    if (granted)
        table_add(table, GOOD, "yes");
    else
        table_add(table, pages.value ? BAD : PLAIN, "no");
}

static void print_clusters(const Report *report)
{
    Table table =
        table_new("llrrrrrll", "CLUSTER|STATE|SEGMENT|= BUFFERS|+ EXTENSIONS|+ REST|PAGES|SIZED|SET ASIDE");

    FOR_EACH_IN(cluster, report->clusters) {
        uint64_t segment_bytes = cluster->segment_bytes.value;
        uint64_t named_bytes = size_add(cluster->shared_buffers_bytes.value, cluster->extension_bytes.value);

        cell_name_and_state(&table, cluster);
        table_add_size(&table, cluster->segment_bytes);
        table_add_size(&table, cluster->shared_buffers_bytes);
        table_add_size(&table, cluster->extension_bytes);
        table_add_size(&table, count_if(segment_bytes, size_sub(segment_bytes, named_bytes)));
        cell_pages(&table, cluster->pages, cluster->page_bytes);
        cell_sizing(&table, cluster->sizing);
        add_granted(&table, cluster->fits_after_apply, cluster->pages);
    }
    table_print(&table);
}

static void print_reserves(const Report *report)
{
    Table table = table_new("lrrl", "RESERVE|SIZE|PAGES|SET ASIDE");

    FOR_EACH_IN(reserve, report->reserves) {
        table_add(&table, PLAIN, "%s", reserve->name);
        table_add(&table, PLAIN, "%s", SIZE(reserve->size_bytes));
        cell_pages(&table, reserve->pages, reserve->page_bytes);
        add_granted(&table, reserve->granted, reserve->pages);
    }
    table_print(&table);
}

static void add_pool(Table *table, const PoolReport *pool)
{
    table_add(table, PLAIN, "%s", SIZE(pool->page_bytes));
    table_add_number(table, pool->current);
    table_add_number(table, pool->target);
    table_add(table, PLAIN, "%s", SIZE(size_mul(pool->target, pool->page_bytes)));
    table_add_number(table, pool->granted);
    table_add_number(table, pool->others.value);
    table_add_number(table, pool->inherited.value);
}

static void add_node(Table *table, const NodeReport *node, uint64_t page_bytes)
{
    table_add(table, PLAIN, "  node %" PRIu64, node->node);
    table_add_number(table, node->current);
    table_add_number(table, node->target);
    table_add(table, PLAIN, "%s", SIZE(size_mul(node->target, page_bytes)));
    for (int blanks = 0; blanks < 3; blanks++)
        table_add(table, PLAIN, "%s", "");
}

static void print_pools(const Report *report)
{
    Table table = table_new("lrrrrrr", "POOL|NOW|TARGET|SIZE|SET ASIDE|OTHERS USE|THERE BEFORE");

    FOR_EACH_IN(pool, report->pools) {
        if (!pool->is_default && !pool->current && !pool->target)
            continue;
        add_pool(&table, pool);
        if (pool->nodes.count > 1)
            FOR_EACH_IN(node, pool->nodes)
                add_node(&table, node, pool->page_bytes);
    }
    table_print(&table);
}

static void print_source(const ClusterReport *cluster)
{
    Path overhead = { "" };

    if (!cluster->pages.value || !cluster->shared_buffers_source[0])
        return;
    if (cluster->extension_overhead_bytes)
        overhead = path_format("extension_overhead adds %s; ", SIZE(cluster->extension_overhead_bytes));
    print_line(cluster->name,
               PATH("shared_buffers is from %s; %srounding up to pages wastes %s",
                    cluster->shared_buffers_source, overhead.text, SIZE(cluster->rounding_bytes.value)));
}

static void print_changes(const Report *report, bool is_done)
{
    const char *verb = is_done ? "Set" : "Would set";

    print_break();
    FOR_EACH_IN(change, report->changes)
        print_line(NULL, PATH("%s %s: %s -> %s", verb, change->path, change->from, change->to));
    if (!report->changes.count)
        print_line(NULL, is_done ? "Nothing changed." : "Nothing to change.");
    if (report->is_short)
        print_line(NULL, "Not everything gets its pages; the reason is above.");
}

void plan_print_text(const Report *report, bool is_done)
{
    print_clusters(report);
    print_reserves(report);
    print_pools(report);
    if (!is_done) {
        print_lack_of_clusters(report);
        FOR_EACH_IN(cluster, report->clusters)
            print_source(cluster);
    }
    print_reasons(report);
    print_changes(report, is_done);
}
