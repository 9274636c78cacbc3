/* plan, apply and release, for people. */
#include "base/file.h"
#include "cli/cli.h"
#include "cli/table.h"
#include "postgres/json.h"

static void add_granted(Table *table, const json_t *item)
{
    bool granted = json_true_at(item, "granted");
    table_add(table, granted ? GOOD : json_count_at(item, "pages") ? BAD : PLAIN, granted ? "yes" : "no");
}

static void print_clusters(const json_t *report)
{
    Table table =
        table_new("llrrrrrll", "CLUSTER|STATE|SEGMENT|= BUFFERS|+ EXTENSIONS|+ REST|PAGES|SIZED|GRANTED");
    json_t *cluster;
    size_t index;

    json_array_foreach(json_object_get(report, "clusters"), index, cluster) {
        uint64_t segment_bytes = json_count_at(cluster, "segment_bytes");
        uint64_t rest_bytes = size_sub(segment_bytes, json_count_at(cluster, "shared_buffers_bytes") +
                                                          json_count_at(cluster, "extension_bytes"));
        table_add_name_and_state(&table, cluster);
        table_add_size(&table, cluster, "segment_bytes");
        table_add_size(&table, cluster, "shared_buffers_bytes");
        table_add_size(&table, cluster, "extension_bytes");
        table_add(&table, PLAIN, "%s", segment_bytes ? SIZE(rest_bytes) : "-");
        table_add_pages(&table, cluster);
        table_add_sizing(&table, cluster);
        add_granted(&table, cluster);
    }
    table_print(&table);
}

static void print_reserves(const json_t *report)
{
    Table table = table_new("lrrl", "RESERVE|SIZE|PAGES|GRANTED");
    json_t *reserve;
    size_t index;

    json_array_foreach(json_object_get(report, "reserves"), index, reserve) {
        table_add(&table, PLAIN, "%s", json_string_at(reserve, "name"));
        table_add_size(&table, reserve, "size_bytes");
        table_add_pages(&table, reserve);
        add_granted(&table, reserve);
    }
    table_print(&table);
}

static void print_pools(const json_t *report)
{
    Table table = table_new("lrrrrrr", "POOL|NOW|TARGET|SIZE|GRANTED|OTHERS USE|THERE BEFORE");
    json_t *pool, *node;
    size_t index, at;

    json_array_foreach(json_object_get(report, "pools"), index, pool) {
        const json_t *nodes = json_object_get(pool, "nodes");
        uint64_t page_bytes = json_count_at(pool, "page_bytes");
        if (!json_true_at(pool, "default") && !json_count_at(pool, "current") &&
            !json_count_at(pool, "target"))
            continue;
        table_add_size(&table, pool, "page_bytes");
        table_add_count(&table, pool, "current");
        table_add_count(&table, pool, "target");
        table_add(&table, PLAIN, "%s", SIZE(json_count_at(pool, "target") * page_bytes));
        table_add_count(&table, pool, "granted");
        table_add_count(&table, pool, "others");
        table_add_count(&table, pool, "inherited");
        json_array_foreach(json_array_size(nodes) > 1 ? nodes : NULL, at, node) {
            table_add(&table, PLAIN, "  node %" PRIu64, json_count_at(node, "node"));
            table_add_count(&table, node, "current");
            table_add_count(&table, node, "target");
            table_add(&table, PLAIN, "%s", SIZE(json_count_at(node, "target") * page_bytes));
            for (int blanks = 0; blanks < 3; blanks++)
                table_add(&table, PLAIN, "%s", "");
        }
    }
    table_print(&table);
}

static void print_sources(const json_t *report)
{
    json_t *cluster;
    size_t index;

    json_array_foreach(json_object_get(report, "clusters"), index, cluster) {
        uint64_t overhead_bytes = json_count_at(cluster, "extension_overhead_bytes");
        const char *source = json_string_at(cluster, "shared_buffers_source");
        if (json_count_at(cluster, "pages") && *source)
            print_line(json_string_at(cluster, "name"),
                       PATH("shared_buffers is from %s; %srounding up to pages wastes %s", source,
                            overhead_bytes ? PATH("extension_overhead adds %s; ", SIZE(overhead_bytes)) : "",
                            SIZE(json_count_at(cluster, "rounding_bytes"))));
    }
}

void plan_print_text(const json_t *report, bool is_done)
{
    const json_t *changes = json_object_get(report, "changes");
    json_t *change;
    size_t index;

    print_clusters(report);
    print_reserves(report);
    print_pools(report);
    if (!is_done && !json_array_size(json_object_get(report, "clusters")))
        print_line(NULL, "No PostgreSQL cluster was found.");
    if (!is_done)
        print_sources(report);
    print_reasons(json_object_get(report, "clusters"));
    print_reasons(json_object_get(report, "reserves"));

    print_break();
    json_array_foreach(changes, index, change)
        print_line(NULL,
                   PATH("%s %s: %s -> %s", is_done ? "Set" : "Would set", json_string_at(change, "path"),
                        json_string_at(change, "from"), json_string_at(change, "to")));
    if (!json_array_size(changes))
        print_line(NULL, is_done ? "Nothing changed." : "Nothing to change.");
}
