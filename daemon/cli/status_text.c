/* status, for people. */
#include "base/file.h"
#include "cli/cli.h"
#include "cli/table.h"
#include "postgres/json.h"

static void add_verdict(Table *table, const json_t *cluster, const char *key, const char *yes, const char *no)
{
    const json_t *value = json_object_get(cluster, key);

    if (json_is_true(value))
        table_add(table, GOOD, "%s", yes);
    else
        table_add(table, json_is_false(value) && json_true_at(cluster, "wants_pages") ? BAD : PLAIN, "%s",
                  json_is_false(value) ? no : "-");
}

static void print_clusters(const json_t *status)
{
    Table table = table_new("llrrlll", "CLUSTER|STATE|SEGMENT|PAGES|SIZED|NEXT START|ON HUGE PAGES");
    json_t *cluster;
    size_t index;

    json_array_foreach(json_object_get(status, "clusters"), index, cluster) {
        uint64_t huge_bytes = json_count_at(cluster, "text_huge_bytes");
        table_add_name_and_state(&table, cluster);
        table_add_size(&table, cluster, "segment_bytes");
        table_add_pages(&table, cluster);
        table_add_sizing(&table, cluster);
        add_verdict(&table, cluster, "next_start_fits", "fits", "short");
        add_verdict(&table, cluster, "on_huge_pages",
                    huge_bytes ? PATH("yes, and %s of %s code", SIZE(huge_bytes),
                                      SIZE(json_count_at(cluster, "text_bytes")))
                               : "yes",
                    "no");
    }
    table_print(&table);
}

static void add_counters(Table *table, const json_t *counters, uint64_t unused)
{
    static const char *const keys[] = { "total", "free", "reserved", "surplus", "available" };
    uint64_t total = json_count_at(counters, "total");

    FOR_EACH(key, keys, ARRAY_SIZE(keys))
        table_add_count(table, counters, *key);
    table_add(table, PLAIN, "%s", bar(size_sub(total, unused), total).text);
}

static void print_pools(const json_t *status)
{
    Table table = table_new("lrrrrrrl", "POOL|SIZE|TOTAL|FREE|RESERVED|SURPLUS|AVAILABLE|");
    json_t *pool, *node;
    size_t index, at;

    json_array_foreach(json_object_get(status, "pools"), index, pool) {
        const json_t *nodes = json_object_get(pool, "nodes");
        uint64_t page_bytes = json_count_at(pool, "page_bytes");
        if (!json_true_at(pool, "default") && !json_count_at(pool, "total"))
            continue;
        table_add_size(&table, pool, "page_bytes");
        table_add(&table, PLAIN, "%s", SIZE(json_count_at(pool, "total") * page_bytes));
        add_counters(&table, pool, json_count_at(pool, "available"));
        json_array_foreach(json_array_size(nodes) > 1 ? nodes : NULL, at, node) {
            table_add(&table, PLAIN, "  node %" PRIu64, json_count_at(node, "node"));
            table_add(&table, PLAIN, "%s", SIZE(json_count_at(node, "total") * page_bytes));
            add_counters(&table, node, json_count_at(node, "free"));
        }
    }
    table_print(&table);
}

void status_print_text(const json_t *status)
{
    const char *thp = json_string_at(status, "thp");
    json_t *warning;
    size_t index;

    print_clusters(status);
    print_pools(status);
    print_line(NULL, PATH("THP is %s, hugetlb_shm_group is %" PRIu64 ", and the daemon is %s.",
                          *thp ? thp : "absent", json_count_at(status, "shm_group"),
                          json_true_at(status, "daemon") ? "running" : "not running"));
    if (!json_array_size(json_object_get(status, "clusters")))
        print_line(NULL, "No PostgreSQL cluster was found.");
    print_reasons(json_object_get(status, "clusters"));
    print_reasons(json_object_get(status, "reserves"));
    if (json_true_at(status, "backing_off"))
        print_line(
            "warning",
            "something else keeps changing the pool, so the daemon is backing off; see `hugekeep check`");
    if (json_true_at(status, "daemon") && *json_string_at(status, "config_error"))
        print_line("warning: the daemon runs on its last good config",
                   json_string_at(status, "config_error"));
    json_array_foreach(json_object_get(status, "warnings"), index, warning)
        print_line("warning", json_string_value(warning));
}
