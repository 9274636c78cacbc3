/* hugekeep status: the pools and the clusters as they are now. */
#include "report/fields.h"
#include "report/report.h"
#include "tool/check/check.h"
#include "tool/cli/cli.h"
#include "tool/cli/fetch.h"
#include "tool/cli/print.h"
#include "tool/holders/holders.h"

/* A "no" is bad only for a cluster that is to have pages. */
static void add_truth(Table *table, const ClusterReport *cluster, Truth truth, const char *yes,
                      const char *no)
{
    if (truth == TRUTH_YES)
        table_add(table, GOOD, "%s", yes);
    else if (truth == TRUTH_NO)
        table_add(table, cluster->wants_pages ? BAD : PLAIN, "%s", no);
    else
        table_add(table, PLAIN, "-");
}

static void add_next_start(Table *table, const ClusterReport *cluster)
{
    NextStart next = cluster->next_start;
    Tone tone = next == NEXT_START_POOL ? GOOD : PLAIN;

    if (next == NEXT_START_FAILS || (next == NEXT_START_NO_POOL && cluster->wants_pages))
        tone = BAD;
    table_add(table, tone, "%s", next ? NEXT_START_NAMES[next] : "-");
}

static Message what_instead(const ClusterReport *cluster)
{
    if (cluster->backing == BACKING_MIXED)
        return message_format("mixed, %" PRIu64 " pages of the pool", cluster->mapped_pages.value);
    return message_format("%s", cluster->backing == BACKING_THP ? "no, on THP" : "no");
}

static void print_clusters(const Report *report)
{
    Table table = table_new("llrrlll", "CLUSTER|STATE|SEGMENT|PAGES|SIZED|NEXT START|ON HUGE PAGES");

    FOR_EACH_IN(cluster, report->clusters) {
        Message yes = { "yes" };
        if (cluster->text_huge_bytes.value)
            yes = message_format("yes, and %s of %s code (--tune or --huge-text)",
                                 SIZE(cluster->text_huge_bytes.value), SIZE(cluster->text_bytes.value));

        cell_name_and_state(&table, cluster);
        table_add_size(&table, cluster->segment_bytes);
        cell_pages(&table, cluster->pages, cluster->page_bytes);
        cell_sizing(&table, cluster->sizing);
        add_next_start(&table, cluster);
        add_truth(&table, cluster, cluster->on_huge_pages, yes.text, what_instead(cluster).text);
    }
    table_print(&table);
}

static void add_pool(Table *table, const PoolReport *pool)
{
    table_add(table, PLAIN, "%s", SIZE(pool->page_bytes));
    table_add(table, PLAIN, "%s", SIZE(size_mul(pool->total, pool->page_bytes)));
    table_add_number(table, pool->total);
    table_add_number(table, pool->free);
    table_add_number(table, pool->reserved);
    table_add_number(table, pool->surplus);
    table_add_number(table, pool->available);
    table_add(table, PLAIN, "%s", bar(size_sub(pool->total, pool->available), pool->total).text);
}

/* The kernel does not count reservations by node. */
static void add_node(Table *table, const NodeReport *node, uint64_t page_bytes)
{
    table_add(table, PLAIN, "  node %" PRIu64, node->node);
    table_add(table, PLAIN, "%s", SIZE(size_mul(node->total, page_bytes)));
    table_add_number(table, node->total);
    table_add_number(table, node->free);
    table_add(table, PLAIN, "-");
    table_add_number(table, node->surplus);
    table_add(table, PLAIN, "-");
    table_add(table, PLAIN, "%s", bar(size_sub(node->total, node->free), node->total).text);
}

static void print_pools(const Report *report)
{
    Table table = table_new("lrrrrrrl", "POOL|SIZE|TOTAL|FREE|RESERVED|SURPLUS|AVAILABLE|");

    FOR_EACH_IN(pool, report->pools) {
        if (!pool->is_default && !pool->total)
            continue;
        add_pool(&table, pool);
        if (pool->nodes.count > 1)
            FOR_EACH_IN(node, pool->nodes)
                add_node(&table, node, pool->page_bytes);
    }
    table_print(&table);
}

static void add_text(Table *table, const char *text)
{
    table_add(table, PLAIN, "%s", text[0] ? text : "-");
}

static Message what_it_holds(const Holder *holder)
{
    if (holder->cluster[0])
        return message_format("cluster %s", holder->cluster);
    if (holder->kind == HOLDER_UNKNOWN)
        return message_format(geteuid() == 0 ? "not attributed" : "not attributed; root may be told more");
    if (holder->kind == HOLDER_SYSV)
        return message_format("System V segment%s%s", holder->place[0] ? " " : "s", holder->place);
    if (holder->kind == HOLDER_FILE)
        return message_format("file%s%s", holder->place[0] ? " " : "s", holder->place);
    return message_format("anonymous mapping");
}

static void print_holders(const Report *report)
{
    Table table = table_new("lrrllll", "POOL|PAGES HELD|PID|USER|COMMAND|UNIT|HELD FOR");

    FOR_EACH_IN(pool, report->pools)
        FOR_EACH_IN(holder, pool->holders) {
            add_text(&table, SIZE(pool->page_bytes));
            table_add_number(&table, holder->pages);
            add_text(&table, holder->pid.known ? MESSAGE("%" PRIu64, holder->pid.value) : "");
            add_text(&table, holder->user);
            add_text(&table, holder->command);
            add_text(&table, holder->unit);
            add_text(&table, what_it_holds(holder).text);
        }
    table_print(&table);
}

static const char *state_of_daemon(const Report *report)
{
    if (report->observing)
        return "running, but only observing; it changes nothing until you remove `observe = yes` from "
               "hugekeep.conf or its file in hugekeep.conf.d, and reload the service";
    if (report->daemon)
        return "running";
    return report->daemon_error[0]
               ? "not answering"
               : "not running (start the hugekeep service to have the pool follow changes)";
}

static void print_knobs_and_daemon(const Report *report)
{
    Message group = { "absent" }, shmem = { "" };

    if (report->shm_group.known)
        group = message_format("%" PRIu64, report->shm_group.value);
    if (report->thp_shmem[0])
        shmem = message_format(" (%s for shared memory)", report->thp_shmem);
    print_line(NULL, MESSAGE("THP is %s%s, hugetlb_shm_group is %s, and the daemon is %s.",
                             report->thp[0] ? report->thp : "absent", shmem.text, group.text,
                             state_of_daemon(report)));
}

static void print_coming_changes(const Report *report)
{
    FOR_EACH_IN(pool, report->pools) {
        if (pool->returning.value)
            print_line(NULL, MESSAGE("The daemon will give back %s that no cluster needs any more; " RUN_APPLY
                                     " does it now.",
                                     PAGES(pool->returning.value, pool->page_bytes)));
        if (pool->on_demand.value)
            print_line(
                NULL,
                MESSAGE("The kernel may make another %s (%s) on demand; until then that takes no memory.",
                        PAGES(pool->on_demand.value, pool->page_bytes),
                        SIZE(size_mul(pool->on_demand.value, pool->page_bytes))));
    }
}

static void print_awaited_member(const Report *report)
{
    const PoolReport *pool = report_find_pool(report, 0);
    const char *outlook = "No pages can be made on demand for it now. In hugekeep.conf, add a section "
                          "[cluster NAME] with its data_directory and shared_buffers, and run " RUN_APPLY ".";

    if (pool && pool->on_demand.value)
        outlook = "The kernel will try to make its pages when it starts. To be sure of them, give it a "
                  "[cluster NAME] section in hugekeep.conf.";
    else if (report->observing)
        outlook = "Without `observe = yes`, its pages could be made on demand.";
    if (report->awaits_patroni_member)
        print_line(NULL, MESSAGE("Patroni is active, and its member is not known yet. %s", outlook));
}

/* A server that was running before hugekeep came has no cause worth telling. One that only waits for its
 * restart is told what to do by print_reasons(), as is one whose next start has a problem. */
static void print_servers_off_the_pool(const Report *report)
{
    FOR_EACH_IN(cluster, report->clusters) {
        const FellBackReport *start = &cluster->fell_back;
        if (start->known && start->reason.id != REASON_NOT_SEEN)
            print_line(cluster->name, MESSAGE("did not get the pool's pages at its start at %s, and runs "
                                              "without them: %s. `hugekeep check` says what to do.",
                                              start->time, start->reason.cause));
        if (cluster->wants_pages && cluster->on_huge_pages == TRUTH_NO &&
            cluster->next_start_fits == TRUTH_YES)
            print_line(cluster->name,
                       MESSAGE("is not %s yet. %s",
                               cluster->backing == BACKING_SMALL ? "using huge pages" : "wholly on the pool",
                               remedy_for_small_pages(cluster).text));
    }
}

static void status_print_text(const Report *report)
{
    print_clusters(report);
    print_pools(report);
    print_holders(report);
    print_knobs_and_daemon(report);
    print_coming_changes(report);
    print_lack_of_clusters(report);
    print_awaited_member(report);
    print_servers_off_the_pool(report);
    print_reasons(report);
    if (report->backing_off)
        print_line("warning", "something else keeps changing the pool, so the daemon has stopped repairing "
                              "it; see `hugekeep check`");
    if (report->daemon && report->config_error[0])
        print_line("warning: the daemon runs on its last good config", report->config_error);
    FOR_EACH_IN(warning, report->warnings)
        print_line("warning", *warning);
}

/* What is wrong with the host is in the metrics, so the exit code tells only whether they could be printed.
 */
static int print_metrics(const Options *options)
{
    CLEANUP(report_free) Report report = { 0 };
    CLEANUP(findings_free) Findings findings = { 0 };
    Error error;

    int r = fetch_findings(options, &report, &findings, &error);
    if (r < 0)
        return fail_with(r, &error);
    status_print_prometheus(&report, &findings);
    return EXIT_DONE;
}

int command_status(const Options *options)
{
    CLEANUP(report_free) Report report = { 0 };
    Error error;

    if (options->format == FORMAT_PROMETHEUS)
        return print_metrics(options);
    int r = fetch_status(options, &report, &error);
    if (r == 0) {
        holders_add(&report);
        r = keep_named_cluster(options, &report, &error);
    }
    if (r < 0)
        return fail_with(r, &error);
    if (options->format == FORMAT_JSON)
        print_json(report_to_json(&report, VIEW_STATUS | VIEW_HOLDERS));
    else
        status_print_text(&report);

    /* A broken config is bad input only if this command has read it itself. A daemon goes on with its last
     * good one, and the status tells of that. */
    if (!report.daemon && report.config_error[0])
        return fail(EXIT_USAGE, "%s", report.config_error);
    return EXIT_DONE;
}
