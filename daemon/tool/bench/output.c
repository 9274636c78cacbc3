/* The results of `bench`, for people and for programs. */
#include "report/json.h"
#include "report/table.h"
#include "tool/advise/advise.h"
#include "tool/bench/bench.h"

#define BAR "########################################"
#define CLEAR_GAIN 1.1

/* The columns that have timings; small pages are the first. */
typedef struct {
    const Column *items[COLUMNS_MAX];
    size_t count;
} Measured;

static double random_read(const Column *column, size_t set)
{
    return column->timings[PATTERN_RANDOM][set].steady_nsec;
}

/* For a row a set. `alignment` must last as long as the table. */
static Table table_of_sets(const Measured *columns, char alignment[1 + COLUMNS_MAX + 1])
{
    memset(alignment, 'r', 1 + columns->count);
    Table table = table_new(alignment, "SET");
    FOR_EACH_IN(column, *columns)
        table_add(&table, DIM, "%9s", (*column)->name.text);
    return table;
}

static void print_timings(const Measured *columns, size_t set_count, Pattern pattern, bool is_first_pass)
{
    char alignment[1 + COLUMNS_MAX + 1] = "";
    Table table = table_of_sets(columns, alignment);

    for (size_t set = 0; set < set_count; set++) {
        table_add(&table, PLAIN, "%s", SIZE(SET_BYTES(set)));
        FOR_EACH_IN(column, *columns) {
            const Timing *timing = &(*column)->timings[pattern][set];
            table_add(&table, PLAIN, "%.1f", is_first_pass ? timing->first_nsec : timing->steady_nsec);
        }
    }
    print_line(NULL, MESSAGE("%s, %s", is_first_pass ? "First pass" : "Steady state", pattern_name(pattern)));
    table_print(&table);
}

static void print_first_touches(const Measured *columns, size_t set_count, bool as_faults)
{
    char alignment[1 + COLUMNS_MAX + 1] = "";
    Table table = table_of_sets(columns, alignment);

    for (size_t set = 0; set < set_count; set++) {
        table_add(&table, PLAIN, "%s", SIZE(SET_BYTES(set)));
        FOR_EACH_IN(column, *columns) {
            const FirstTouch *touch = &(*column)->first_touches[set];
            if (!column_has_first_touch(*column))
                table_add(&table, DIM, "-");
            else if (as_faults)
                table_add_number(&table, touch->faults);
            else
                table_add(&table, PLAIN, "%.1f", touch->read_nsec);
        }
    }
    print_line(NULL, MESSAGE("A new process's first %d random reads of filled shared memory: %s",
                             FIRST_TOUCH_READS, as_faults ? "page faults" : "nanoseconds each"));
    table_print(&table);
}

static bool huge_pages_gain(const Measured *columns, size_t set)
{
    FOR_EACH_IN(column, *columns)
        if (random_read(columns->items[0], set) > CLEAR_GAIN * random_read(*column, set))
            return true;
    return false;
}

/* The smallest set from which on the TLB holds small pages clearly back; `set_count` if there is none. */
static size_t find_tlb_end(const Measured *columns, size_t set_count)
{
    size_t set = set_count;

    while (set > 0 && huge_pages_gain(columns, set - 1))
        set--;
    return set;
}

/* What this set is the first to outgrow. */
static Message note_on_set(const Results *results, size_t set, size_t tlb_end)
{
    Message note = { "" };

    if (set == tlb_end)
        note = message_format("  < past the TLB");
    for (size_t level = 0; level < results->cache_bytes.count; level++) {
        uint64_t bytes = results->cache_bytes.items[level];
        if (bytes < SET_BYTES(set) && (set == 0 || bytes >= SET_BYTES(set - 1)))
            note = message_format("%s  < past L%zu", note.text, level + 1);
    }
    return note;
}

static void print_chart(const Results *results, const Measured *columns)
{
    Table table = table_new("rlrl", "SET|PAGES|NS|");
    size_t tlb_end = find_tlb_end(columns, results->set_count);
    double longest = 0;

    for (size_t set = 0; set < results->set_count; set++)
        FOR_EACH_IN(column, *columns)
            longest = MAX(longest, random_read(*column, set));
    for (size_t set = 0; set < results->set_count; set++)
        FOR_EACH_IN(column, *columns) {
            bool is_small = (*column)->kind == PAGES_SMALL;
            double nsec = random_read(*column, set);
            int width = 1 + (int)(nsec / longest * (sizeof BAR - 2));

            table_add(&table, PLAIN, "%s", is_small ? SIZE(SET_BYTES(set)) : "");
            table_add(&table, PLAIN, "%s", (*column)->name.text);
            table_add(&table, PLAIN, "%.1f", nsec);
            if (is_small)
                table_add(&table, PLAIN, "%.*s%s", width, BAR, note_on_set(results, set, tlb_end).text);
            else
                table_add(&table, GOOD, "%.*s", width, BAR);
        }
    print_line(NULL, "The time of a random read, once the memory is mapped:");
    table_print(&table);
}

static void print_reads(const Results *results)
{
    Measured columns = { 0 };

    FOR_EACH(column, results->columns, results->column_count)
        if (column_is_measured(column))
            columns.items[columns.count++] = column;

    print_line(NULL, "Times are nanoseconds for each cache line. The first pass fills fresh memory, with its "
                     "page faults.");
    print_line(NULL, "The steady state reads that memory, and each read waits for the one before.");
    print_break();
    for (Pattern pattern = 0; pattern < PATTERN_COUNT; pattern++) {
        print_timings(&columns, results->set_count, pattern, false);
        print_timings(&columns, results->set_count, pattern, true);
    }
    print_chart(results, &columns);
    print_first_touches(&columns, results->set_count, false);
    print_first_touches(&columns, results->set_count, true);
}

/* The lowest level of a connection's page tables, once it has touched all of the segment. */
static Count table_bytes(const ClusterReport *cluster, uint64_t page_bytes)
{
    return count_unless_zero(page_table_bytes_for(cluster->segment_bytes.value, page_bytes));
}

static void print_page_tables(const Report *status)
{
    if (!status->clusters.count) {
        print_line(NULL, "There is no cluster whose page tables could be saved.");
        print_break();
        return;
    }

    Table table = table_new("lrrrrl", "CLUSTER|SEGMENT|SMALL|HUGE|SAVED BY 100|");
    FOR_EACH_IN(cluster, status->clusters) {
        Count small_bytes = table_bytes(cluster, (uint64_t)getpagesize());
        Count huge_bytes = table_bytes(cluster, cluster->page_bytes.value);
        uint64_t saved_bytes = size_sub(small_bytes.value, huge_bytes.value);

        table_add(&table, PLAIN, "%s", cluster->name);
        table_add_size(&table, cluster->segment_bytes);
        table_add_size(&table, small_bytes);
        table_add_size(&table, huge_bytes);
        table_add_size(&table, count_if(huge_bytes.known, size_mul(100, saved_bytes)));
        table_add(&table, GOOD, "%s", cluster->on_huge_pages == TRUTH_YES ? "on huge pages now" : "");
    }
    print_line(NULL, "Page tables of a connection that has touched all shared memory:");
    table_print(&table);
}

/* The kind of page that a cluster would be on: the first pool's, else THP. NULL if neither was measured. */
static const Column *find_huge_column(const Results *results)
{
    const Column *found = NULL;

    FOR_EACH(column, results->columns + 1, results->column_count - 1)
        if (column_is_measured(column) && (!found || found->kind != PAGES_POOL))
            found = column;
    return found;
}

/* By the largest working set, which is the nearest to a real shared_buffers. */
static void print_verdict(const Results *results)
{
    const Column *small = &results->columns[0], *huge = find_huge_column(results);
    size_t set = results->set_count - 1;

    if (!huge) {
        print_line(NULL, "No huge pages could be measured, so there is no verdict. The reasons follow.");
        return;
    }
    bool has_touches = column_has_first_touch(small) && column_has_first_touch(huge);
    double small_touch = small->first_touches[set].read_nsec, huge_touch = huge->first_touches[set].read_nsec;
    bool gains = random_read(small, set) > CLEAR_GAIN * random_read(huge, set) ||
                 (has_touches && small_touch > CLEAR_GAIN * huge_touch);

    print_line(NULL, MESSAGE("Huge pages are %s on this host. `hugekeep advise` tells what your clusters "
                             "would gain, in page tables too.",
                             gains ? "faster" : "not clearly faster"));
    print_line(NULL, MESSAGE("A random read in %s takes %.0f ns on small pages, and %.0f ns on %s pages.",
                             SIZE(SET_BYTES(set)), random_read(small, set), random_read(huge, set),
                             huge->name.text));
    if (has_touches)
        print_line(NULL, MESSAGE("In a new process, as after a connect, such a read takes %.0f ns on small "
                                 "pages and %.0f ns on huge ones. --verbose prints all figures.",
                                 small_touch, huge_touch));
}

void bench_print_text(const Results *results, bool is_verbose)
{
    /* Without small pages there is nothing to compare with. */
    bool has_reads = column_is_measured(&results->columns[0]);

    if (has_reads)
        print_verdict(results);
    print_break();
    if (has_reads && is_verbose)
        print_reads(results);
    if (is_verbose)
        print_page_tables(results->status);
    FOR_EACH(column, results->columns, results->column_count)
        if (!column_is_measured(column))
            print_line(MESSAGE("Not measured on %s pages", column->name.text), column->missing.text);
        else if (!column_has_first_touch(column))
            print_line(MESSAGE("Shared memory was not measured on %s pages", column->name.text),
                       column->first_touch_missing.text);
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

static json_t *page_tables_to_json(const ClusterReport *cluster)
{
    Count small_bytes = table_bytes(cluster, (uint64_t)getpagesize());
    Count huge_bytes = table_bytes(cluster, cluster->page_bytes.value);
    Truth is_huge = cluster->on_huge_pages;
    json_t *object = json_object();

    json_object_set_new(object, "name", json_text(cluster->name));
    json_object_set_new(object, "segment_bytes", count_to_json(cluster->segment_bytes));
    json_object_set_new(object, "on_huge_pages",
                        json_boolean_if(is_huge != TRUTH_UNKNOWN, is_huge == TRUTH_YES));
    json_object_set_new(object, "small_table_bytes", count_to_json(small_bytes));
    json_object_set_new(object, "huge_table_bytes", count_to_json(huge_bytes));
    return object;
}

json_t *bench_to_json(const Results *results)
{
    json_t *columns = json_array(), *caches = json_array(), *clusters = json_array();

    for (size_t i = 0; i < results->column_count; i++)
        json_array_append_new(columns, column_to_json(&results->columns[i], results->set_count));
    FOR_EACH_IN(bytes, results->cache_bytes)
        json_array_append_new(caches, json_count(*bytes));
    FOR_EACH_IN(cluster, results->status->clusters)
        json_array_append_new(clusters, page_tables_to_json(cluster));
    return json_pack("{so so so}", "pages", columns, "cache_bytes", caches, "clusters", clusters);
}
