#include "tool/bench/json.h"

#include "report/json.h"

static json_t *count_to_json(Count count)
{
    return json_count_if(count.known, count.value);
}

static json_t *timings_to_json(const Column *column, Pattern pattern, size_t set_count)
{
    if (!column_is_measured(column))
        return json_null();

    json_t *rows = json_array();
    for (size_t set = 0; set < set_count; set++) {
        const Timing *timing = &column->timings[pattern][set];
        json_array_append_new(rows, json_pack("{so sf sf}", "working_set_bytes", json_count(SET_BYTES(set)),
                                              "first_nsec", timing->first_nsec, "steady_nsec",
                                              timing->steady_nsec));
    }
    return rows;
}

static json_t *first_touches_to_json(const Column *column, size_t set_count)
{
    if (!column_has_first_touch(column))
        return json_null();

    json_t *rows = json_array();
    for (size_t set = 0; set < set_count; set++) {
        const FirstTouch *touch = &column->first_touches[set];
        json_array_append_new(rows,
                              json_pack("{so si sf so}", "working_set_bytes", json_count(SET_BYTES(set)),
                                        "reads", FIRST_TOUCH_READS, "read_nsec", touch->read_nsec, "faults",
                                        json_count(touch->faults)));
    }
    return rows;
}

static json_t *column_to_json(const Column *column, size_t set_count)
{
    static const char *const kinds[] = {
        [PAGES_SMALL] = "small", [PAGES_THP] = "thp", [PAGES_POOL] = "pool"
    };
    static const char *const origins[] = {
        [ORIGIN_UNCLAIMED] = "unclaimed", [ORIGIN_RESERVED] = "reserved", [ORIGIN_ADDED] = "added"
    };
    json_t *object = json_object();

    json_object_set_new(object, "name", json_text(column->name.text));
    json_object_set_new(object, "kind", json_text(kinds[column->kind]));
    json_object_set_new(object, "page_bytes", json_count_if(column->page_bytes, column->page_bytes));
    json_object_set_new(object, "source", json_text(origins[column->origin]));
    json_object_set_new(object, "missing", json_text(column->missing.text));
    for (Pattern pattern = 0; pattern < PATTERN_COUNT; pattern++)
        json_object_set_new(object, pattern_name(pattern), timings_to_json(column, pattern, set_count));
    json_object_set_new(object, "first_touch", first_touches_to_json(column, set_count));
    json_object_set_new(object, "first_touch_missing", json_text(column->first_touch_missing.text));
    return object;
}

static json_t *page_tables_to_json(const PageTables *tables)
{
    const ClusterReport *cluster = tables->cluster;
    Truth is_huge = cluster->on_huge_pages;
    json_t *object = json_object();

    json_object_set_new(object, "name", json_text(cluster->name));
    json_object_set_new(object, "segment_bytes", count_to_json(cluster->segment_bytes));
    json_object_set_new(object, "on_huge_pages",
                        json_boolean_if(is_huge != TRUTH_UNKNOWN, is_huge == TRUTH_YES));
    json_object_set_new(object, "small_table_bytes", count_to_json(tables->small_bytes));
    json_object_set_new(object, "huge_table_bytes", count_to_json(tables->huge_bytes));
    return object;
}

json_t *bench_to_json(const Results *results)
{
    json_t *columns = json_array(), *caches = json_array(), *clusters = json_array();

    for (size_t i = 0; i < results->column_count; i++)
        json_array_append_new(columns, column_to_json(&results->columns[i], results->set_count));
    FOR_EACH_IN(bytes, results->cache_bytes)
        json_array_append_new(caches, json_count(*bytes));
    FOR_EACH_IN(tables, results->page_tables)
        json_array_append_new(clusters, page_tables_to_json(tables));
    return json_pack("{so so so}", "pages", columns, "cache_bytes", caches, "clusters", clusters);
}
