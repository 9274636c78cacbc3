/* hugekeep advise: whether huge pages pay for each cluster on this host. */
#include "tool/advise/advise.h"
#include "base/clock.h"
#include "report/json.h"
#include "tool/cli/cli.h"
#include "tool/cli/fetch.h"
#include "tool/cli/print.h"

static json_t *advice_to_json(const ClusterReport *cluster, const Activity *activity, const Advice *advice,
                              uint64_t seconds)
{
    json_t *object = json_pack("{so}", "name", json_text(cluster->name));

    json_object_set_new(object, "processes", count_to_json(cluster->processes));
    json_object_set_new(object, "max_connections", count_to_json(cluster->max_connections));
    json_object_set_new(object, "page_table_bytes", count_to_json(cluster->page_table_bytes));
    json_object_set_new(object, "page_table_bytes_on_huge_pages",
                        count_to_json(advice->tables_on_huge_pages));
    json_object_set_new(object, "page_table_bytes_at_most", count_to_json(advice->tables_at_most));
    json_object_set_new(object, "page_table_bytes_at_most_on_huge_pages",
                        count_to_json(advice->tables_at_most_on_huge_pages));
    json_object_set_new(object, "new_backends_per_minute", count_to_json(activity->new_backends_a_minute));
    json_object_set_new(object, "new_backends_seen", count_to_json(activity->new_backends_seen));
    json_object_set_new(object, "watched_seconds",
                        count_to_json(count_if(activity->new_backends_seen.known, seconds)));
    json_object_set_new(object, "pinned_bytes", count_to_json(advice->pinned_bytes));
    json_object_set_new(object, "verdict", json_text(worth_name(advice->worth)));
    json_object_set_new(object, "reason", json_text(advice->reason.text));
    json_object_set_new(object, "next", json_text(advice->next.text));
    json_object_set_new(object, "next_command", json_text(advice->command.text));
    return object;
}

static void print_as_json(const Report *report, const Activity *activities, uint64_t seconds)
{
    json_t *clusters = json_array();

    for (size_t i = 0; i < report->clusters.count; i++) {
        Advice advice = advice_for(report, &report->clusters.items[i], &activities[i]);
        json_array_append_new(clusters,
                              advice_to_json(&report->clusters.items[i], &activities[i], &advice, seconds));
    }
    print_json(json_pack("{so}", "clusters", clusters));
}

static void print_new_backends(const Activity *activity, uint64_t seconds)
{
    Message seen = message_format("%" PRIu64 " started while it was watched for %" PRIu64 " s",
                                  activity->new_backends_seen.value, seconds);

    if (activity->new_backends_a_minute.known)
        print_line("New backends", MESSAGE("about %" PRIu64 " a minute; %s",
                                           activity->new_backends_a_minute.value, seen.text));
    else if (activity->new_backends_seen.known)
        print_line("New backends",
                   MESSAGE("%s, which is too few to give a rate. To watch longer, add --for %" PRIu64 "min.",
                           seen.text, seconds / 60 + 1));
}

static void print_advice(const ClusterReport *cluster, const Activity *activity, const Advice *advice,
                         uint64_t seconds)
{
    static const char *const words[] = { "No verdict", "Not worth it", "Marginal", "Worth it" };
    Table table = table_new("lrr", "PAGE TABLES|WITHOUT THE POOL|ON THE POOL");

    print_break();
    print_line(cluster->name, MESSAGE("%s. %s", words[advice->worth], advice->reason.text));
    if (advice->next.text[0])
        print_line("Next", advice->next.text);

    if (cluster->processes.known) {
        table_add(&table, PLAIN, "of its %" PRIu64 " processes, now", cluster->processes.value);
        table_add_size(&table,
                       count_if(cluster->on_huge_pages != TRUTH_YES, cluster->page_table_bytes.value));
        table_add_size(&table, advice->tables_on_huge_pages);
    }
    if (advice->tables_at_most.known) {
        table_add(&table, PLAIN, "of %" PRIu64 " connections, at most", cluster->max_connections.value);
        table_add_size(&table, advice->tables_at_most);
        table_add_size(&table, advice->tables_at_most_on_huge_pages);
    }
    table_print(&table);
    print_new_backends(activity, seconds);
    if (advice->pinned_bytes.known)
        print_line("Memory that its huge pages take", SIZE(advice->pinned_bytes.value));
}

static void show_watch(uint64_t done_usec, uint64_t whole_usec)
{
    show_bar("counting new backends", done_usec, whole_usec,
             MESSAGE("%" PRIu64 " of %" PRIu64 " s", done_usec / SECONDS(1), whole_usec / SECONDS(1)));
}

int command_advise(const Options *options)
{
    CLEANUP(report_free) Report report = { 0 };
    Error error;

    int r = fetch_status(options, &report, &error);
    if (r == 0)
        r = keep_named_cluster(options, &report, &error);
    if (r < 0)
        return fail_with(r, &error);
    if (!report.daemon && report.config_error[0])
        return fail(EXIT_USAGE, "%s", report.config_error);

    AUTO_FREE Activity *activities = activities_watch(&report, options->watch_usec, show_watch);
    uint64_t seconds = options->watch_usec / SECONDS(1);
    erase_bar();
    FOR_EACH_IN(problem, report.problems)
        warn_user("warning: %s", reason_text(problem).text);
    if (options->format == FORMAT_JSON) {
        print_as_json(&report, activities, seconds);
        return EXIT_DONE;
    }
    print_lack_of_clusters(&report);
    for (size_t i = 0; i < report.clusters.count; i++) {
        Advice advice = advice_for(&report, &report.clusters.items[i], &activities[i]);
        print_advice(&report.clusters.items[i], &activities[i], &advice, seconds);
    }
    return EXIT_DONE;
}
