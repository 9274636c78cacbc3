/* The outcome of `bench`, for people. */
#include "base/file.h"
#include "cli/bench.h"
#include "cli/table.h"
#include "postgres/json.h"

#define BAR "########################################"
#define CLEAR_GAIN 1.1

static double nsec_at(const json_t *column, const char *pattern, size_t set, const char *key)
{
    return json_real_value(json_object_get(json_array_get(json_object_get(column, pattern), set), key));
}

static double random_read(const json_t *column, size_t set)
{
    return nsec_at(column, "random", set, "steady_nsec");
}

static void print_timings(const json_t *columns, const char *pattern, size_t set_count)
{
    static const char *const keys[] = { "steady_nsec", "first_nsec" };
    char alignment[2 + POOLS_MAX + 2] = "";
    json_t *column;
    size_t index;

    memset(alignment, 'r', 1 + json_array_size(columns));
    FOR_EACH(key, keys, ARRAY_SIZE(keys)) {
        Table table = table_new(alignment, "SET");
        json_array_foreach(columns, index, column)
            table_add(&table, DIM, "%9s", json_string_at(column, "name"));
        for (size_t set = 0; set < set_count; set++) {
            table_add(&table, PLAIN, "%s", SIZE(SET_BYTES(set)));
            json_array_foreach(columns, index, column)
                table_add(&table, PLAIN, "%.1f", nsec_at(column, pattern, set, *key));
        }
        print_line(NULL, PATH("%s, %s", key == keys ? "Steady state" : "First pass", pattern));
        table_print(&table);
    }
}

/* The smallest set from which on the TLB holds small pages clearly back; `set_count` if there is none. */
static size_t find_tlb_end(const json_t *columns, size_t set_count)
{
    for (size_t set = set_count; set-- > 0;) {
        bool gains = false;
        for (size_t i = 1; i < json_array_size(columns); i++)
            gains |= random_read(json_array_get(columns, 0), set) >
                     CLEAR_GAIN * random_read(json_array_get(columns, i), set);
        if (!gains)
            return set + 1;
    }
    return 0;
}

static void print_chart(const json_t *columns, const json_t *caches, size_t set_count)
{
    Table table = table_new("rlrl", "SET|PAGES|NS|");
    size_t index, level = 0, tlb_end = find_tlb_end(columns, set_count);
    double longest = 0;
    json_t *column;

    for (size_t set = 0; set < set_count; set++)
        json_array_foreach(columns, index, column)
            longest = MAX(longest, random_read(column, set));
    for (size_t set = 0; set < set_count; set++) {
        Path note = path_format("%s", set == tlb_end ? "  < past the TLB" : "");
        for (; level < json_array_size(caches) &&
               (uint64_t)json_integer_value(json_array_get(caches, level)) < SET_BYTES(set);
             level++)
            note = path_format("%s  < past L%zu", note.text, level + 1);
        json_array_foreach(columns, index, column) {
            table_add(&table, PLAIN, "%s", index ? "" : SIZE(SET_BYTES(set)));
            table_add(&table, PLAIN, "%s", json_string_at(column, "name"));
            table_add(&table, PLAIN, "%.1f", random_read(column, set));
            table_add(&table, index ? GOOD : PLAIN, "%.*s%s",
                      1 + (int)(random_read(column, set) / longest * (sizeof BAR - 2)), BAR,
                      index ? "" : note.text);
        }
    }
    print_line(NULL, "A random read in the steady state");
    table_print(&table);
}

static void print_page_tables(const json_t *clusters)
{
    Table table = table_new("lrrrrl", "CLUSTER|SEGMENT|SMALL|HUGE|SAVED BY 100|");
    json_t *cluster;
    size_t index;

    json_array_foreach(clusters, index, cluster) {
        uint64_t huge_bytes = json_count_at(cluster, "huge_table_bytes");
        table_add(&table, PLAIN, "%s", json_string_at(cluster, "name"));
        table_add_size(&table, cluster, "segment_bytes");
        table_add_size(&table, cluster, "small_table_bytes");
        table_add_size(&table, cluster, "huge_table_bytes");
        table_add(&table, PLAIN, "%s",
                  huge_bytes ? SIZE(100 * size_sub(json_count_at(cluster, "small_table_bytes"), huge_bytes))
                             : "-");
        table_add(&table, GOOD, "%s", json_true_at(cluster, "on_huge_pages") ? "on huge pages now" : "");
    }
    print_line(NULL, json_array_size(clusters)
                         ? "Page tables of a connection that has touched all shared memory"
                         : "There is no cluster whose page tables could be saved.");
    table_print(&table);
}

void bench_print_text(const json_t *report)
{
    json_auto_t *measured = json_array();
    json_t *columns = json_object_get(report, "pages"), *column;
    size_t index, set_count = json_array_size(json_object_get(json_array_get(columns, 0), "random"));

    json_array_foreach(columns, index, column)
        if (!*json_string_at(column, "missing"))
            json_array_append(measured, column);
    if (set_count) {
        print_line(NULL,
                   "Nanoseconds a cache line. The first pass fills fresh memory and pays its page faults;");
        print_line(NULL, "in the steady state each read waits for the one before.");
        print_break();
        print_timings(measured, "sequential", set_count);
        print_timings(measured, "random", set_count);
        print_chart(measured, json_object_get(report, "cache_bytes"), set_count);
    }
    print_page_tables(json_object_get(report, "clusters"));
    json_array_foreach(columns, index, column)
        if (*json_string_at(column, "missing"))
            print_line(PATH("No column for %s pages", json_string_at(column, "name")),
                       json_string_at(column, "missing"));
}
