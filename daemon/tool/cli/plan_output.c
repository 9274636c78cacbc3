/* The Report of `plan`, `apply` or `release`, in the chosen format and with its warnings. */
#include "report/fields.h"
#include "report/report.h"
#include "tool/cli/cli.h"
#include "tool/cli/print.h"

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
    Table table = table_new(
        "llrrrrrll", "CLUSTER|STATE|SEGMENT|= BUFFERS|+ EXTENSIONS|+ LOCKS ETC.|PAGES|SIZED|SET ASIDE");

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

/* After `apply`, the size that the pool has now is the only one of interest. Another host has none yet. */
static void add_sizes(Table *table, bool has_both, uint64_t current, uint64_t pages, uint64_t page_bytes)
{
    if (has_both)
        table_add_number(table, current);
    table_add_number(table, pages);
    table_add(table, PLAIN, "%s", SIZE(size_mul(pages, page_bytes)));
}

static void print_pools(const Report *report, bool is_done)
{
    bool has_both = !is_done && !report->is_for_other_host;
    Table table = has_both ? table_new("lrrrrrr", "POOL|NOW|TARGET|SIZE|SET ASIDE|OTHERS USE|SET BY HAND")
                           : table_new("lrrrrr", "POOL|PAGES|SIZE|SET ASIDE|OTHERS USE|SET BY HAND");

    FOR_EACH_IN(pool, report->pools) {
        if (!pool->is_default && !pool->current && !pool->target)
            continue;
        table_add(&table, PLAIN, "%s", SIZE(pool->page_bytes));
        add_sizes(&table, has_both, pool->current, is_done ? pool->current : pool->target, pool->page_bytes);
        table_add_number(&table, pool->granted);
        table_add_number(&table, pool->others.value);
        table_add_number(&table, pool->inherited.value);
        if (pool->nodes.count < 2)
            continue;
        FOR_EACH_IN(node, pool->nodes) {
            table_add(&table, PLAIN, "  node %" PRIu64, node->node);
            add_sizes(&table, has_both, node->current, is_done ? node->current : node->target,
                      pool->page_bytes);
            for (int blanks = 0; blanks < 3; blanks++)
                table_add(&table, PLAIN, "%s", "");
        }
    }
    table_print(&table);
}

static void print_source(const ClusterReport *cluster)
{
    Message version = { "" }, overhead = { "" };

    if (!cluster->pages.value || !cluster->shared_buffers_source[0])
        return;
    if (cluster->extension_overhead_bytes)
        overhead = message_format("extension_overhead adds %s; ", SIZE(cluster->extension_overhead_bytes));
    if (cluster->version.known)
        version = message_format("sized for PostgreSQL %" PRIu64 "; ", cluster->version.value);
    print_line(cluster->name,
               MESSAGE("%sshared_buffers is from %s; %srounding up to pages wastes %s", version.text,
                       cluster->shared_buffers_source, overhead.text, SIZE(cluster->rounding_bytes.value)));
}

static void print_changes(const Report *report, bool is_done)
{
    const char *verb = is_done ? "Changed" : "Would set";

    print_break();
    FOR_EACH_IN(change, report->changes)
        print_line(NULL, MESSAGE("%s %s: %s -> %s", verb, change->path, change->from, change->to));
    if (report->is_for_other_host && !report->is_short)
        print_line(NULL,
                   "To print the kernel settings for such a host, add --format sysctl or --format cmdline.");
    if (!report->is_for_other_host && !report->changes.count)
        print_line(NULL, is_done ? "Nothing changed." : "Nothing to change.");
    if (report->is_short)
        print_line(NULL, "Not everything gets its pages; the reason is above.");
}

static void print_memory_left(const Report *report)
{
    uint64_t pool_bytes = 0;

    FOR_EACH_IN(pool, report->pools)
        pool_bytes = size_add(pool_bytes, size_mul(pool->target, pool->page_bytes));
    if (pool_bytes)
        print_line(
            NULL,
            MESSAGE("The planned pool leaves %s of the host's %s for backends, the page cache and all else.",
                    SIZE(size_sub(report->memory.total_bytes, pool_bytes)),
                    SIZE(report->memory.total_bytes)));
}

static void print_next_start(const ClusterReport *cluster)
{
    bool can_be_helped = cluster->fits_after_apply && cluster->next_start != NEXT_START_POOL;
    Message outcome = next_start_text(cluster->next_start);
    Message help = message_format("; after `hugekeep apply` it has its pages");

    /* `check` and `apply` know nothing of settings that are only given to `plan`, so they are not named. */
    if (cluster->what_if) {
        outcome = message_format("%s", NEXT_START_NAMES[cluster->next_start]);
        help = message_format(
            "; so once it has these settings, run `hugekeep ask --reserve --cluster %s` before you start it",
            path_quote(cluster->name).text);
    }
    print_line(cluster->name, MESSAGE("next start, with the pool as it is now: %s%s", outcome.text,
                                      can_be_helped ? help.text : ""));
}

/* `is_done` if it was carried out. */
static void plan_print_text(const Report *report, bool is_done)
{
    print_clusters(report);
    print_reserves(report);
    print_pools(report, is_done);
    if (!is_done) {
        print_memory_left(report);
        print_lack_of_clusters(report);
        FOR_EACH_IN(cluster, report->clusters) {
            print_source(cluster);
            if (cluster->next_start && !report->alone)
                print_next_start(cluster);
        }
    }
    print_reasons(report);
    print_changes(report, is_done);
}

/* A plan as the static settings that would do the same. */

static bool kernel_is_before(const Report *report, const char *release)
{
    return report->kernel_release[0] && strverscmp(report->kernel_release, release) < 0;
}

/* The kernel writes "2M", not "2MB". */
static SizeText kernel_size(uint64_t bytes)
{
    SizeText size = size_text(bytes);
    size.text[strlen(size.text) - 1] = '\0';
    if (text_ends_with(size.text, "k"))
        size.text[strlen(size.text) - 1] = 'K';
    return size;
}

/* A plain count is spread over all nodes, so only a pool that leaves one out needs the long form. */
static Message kernel_count(const Report *report, const PoolReport *pool)
{
    Message by_node = { "" };
    bool leaves_one_out = false;

    FOR_EACH_IN(node, pool->nodes) {
        leaves_one_out |= !node->target;
        if (node->target)
            by_node = message_format("%s%s%" PRIu64 ":%" PRIu64, by_node.text, by_node.text[0] ? "," : "",
                                     node->node, node->target);
    }
    if (leaves_one_out && by_node.text[0] && !kernel_is_before(report, "5.16"))
        return by_node;
    if (leaves_one_out && by_node.text[0])
        warn_user("warning: Linux %s spreads the pages of %s over all NUMA nodes; to choose nodes on the "
                  "kernel command line takes Linux 5.16. Set `adopt = yes` under [pool] in hugekeep.conf, "
                  "and hugekeep moves them at boot",
                  report->kernel_release, SIZE(pool->page_bytes));
    return message_format("%" PRIu64, pool->target);
}

static Message pool_arguments(const Report *report, const PoolReport *pool)
{
    return message_format("hugepagesz=%s hugepages=%s", kernel_size(pool->page_bytes).text,
                          kernel_count(report, pool).text);
}

static void plan_print_cmdline(const Report *report)
{
    CLEANUP(words_free) Words words = { 0 };

    FOR_EACH_IN(pool, report->pools) {
        if (pool->is_default && pool->page_bytes != MiB(2))
            words_add_format(&words, "default_hugepagesz=%s", kernel_size(pool->page_bytes).text);
        if (pool->target)
            words_add(&words, pool_arguments(report, pool).text);
    }
    if (report->thp_wanted[0])
        words_add_format(&words, "transparent_hugepage=%s", report->thp_wanted);
    if (report->shm_group_wanted.value && kernel_is_before(report, "5.8"))
        warn_user(
            "warning: Linux %s takes no sysctl on its command line; put `vm.hugetlb_shm_group = %" PRIu64
            "` in /etc/sysctl.d",
            report->kernel_release, report->shm_group_wanted.value);
    else if (report->shm_group_wanted.value)
        words_add_format(&words, "sysctl.vm.hugetlb_shm_group=%" PRIu64, report->shm_group_wanted.value);
    for (size_t i = 0; i < words.count; i++)
        printf("%s%s", i ? " " : "", words.items[i]);
    putchar('\n');
}

static void plan_print_sysctl(const Report *report)
{
    const PoolReport *default_pool = report_find_pool(report, 0);

    if (default_pool)
        printf("vm.nr_hugepages = %" PRIu64 "\n", default_pool->target);
    if (report->shm_group_wanted.value)
        printf("vm.hugetlb_shm_group = %" PRIu64 "\n", report->shm_group_wanted.value);
    FOR_EACH_IN(pool, report->pools)
        if (!pool->is_default && pool->target)
            printf("# No sysctl sets this pool; boot with: %s\n", pool_arguments(report, pool).text);
    if (report->thp_wanted[0])
        printf("# No sysctl sets THP; boot with: transparent_hugepage=%s\n", report->thp_wanted);
}

/* The text format prints the reasons itself. With a format for programs, a person learns them from stderr. */
static void warn_of_reasons(const Report *report)
{
    FOR_EACH_IN(cluster, report->clusters) {
        const Reason *reason = &cluster->reason, *problem = &cluster->sizing_problem;
        if (reason->cause[0] && (report->is_short || problem->cause[0]))
            warn_user("%s: %s", cluster->name, reason_text(reason).text);
        if (problem->cause[0] && problem->id != reason->id)
            warn_user("%s: %s", cluster->name, reason_text(problem).text);
    }
    FOR_EACH_IN(reserve, report->reserves)
        if (report->is_short && reserve->reason.cause[0])
            warn_user("%s: %s", reserve->name, reason_text(&reserve->reason).text);
}

int plan_print(Format format, const Report *report, bool is_done)
{
    /* These two get pasted, or written to a file. A count that leaves a cluster out would look like a good
     * one. */
    bool is_refused = report->is_short || report->errors.count || report_what_if_is_refused(report);

    switch (format) {
    case FORMAT_KUBERNETES:
        return plan_print_kubernetes(report);
    case FORMAT_TEXT:
        plan_print_text(report, is_done);
        break;
    case FORMAT_CMDLINE:
        if (!is_refused)
            plan_print_cmdline(report);
        break;
    case FORMAT_SYSCTL:
        if (!is_refused)
            plan_print_sysctl(report);
        break;
    default:
        print_json(report_to_json(report, VIEW_PLAN));
    }
    if (format != FORMAT_TEXT)
        warn_of_reasons(report);
    FOR_EACH_IN(warning, report->warnings)
        warn_user("warning: %s", *warning);
    FOR_EACH_IN(error, report->errors)
        warn_user("%s", *error);

    if (report->errors.count)
        return EXIT_FAILED;
    return report->is_short ? EXIT_SHORT : EXIT_DONE;
}
