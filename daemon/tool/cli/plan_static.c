#include "tool/cli/plan_static.h"

#include "tool/cli/output.h"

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
static Path kernel_count(const Report *report, const PoolReport *pool)
{
    Path by_node = { "" };
    bool leaves_one_out = false;

    FOR_EACH_IN(node, pool->nodes) {
        leaves_one_out |= !node->target;
        if (node->target)
            by_node = path_format("%s%s%" PRIu64 ":%" PRIu64, by_node.text, by_node.text[0] ? "," : "",
                                  node->node, node->target);
    }
    if (leaves_one_out && by_node.text[0] && !kernel_is_before(report, "5.16"))
        return by_node;
    if (leaves_one_out && by_node.text[0])
        warn_user(
            "warning: Linux %s spreads the pages of %s over all NUMA nodes; it takes 5.16 to name them. Set "
            "`adopt = yes`, and hugekeep moves them at boot",
            report->kernel_release, SIZE(pool->page_bytes));
    return path_format("%" PRIu64, pool->target);
}

static Path pool_arguments(const Report *report, const PoolReport *pool)
{
    return path_format("hugepagesz=%s hugepages=%s", kernel_size(pool->page_bytes).text,
                       kernel_count(report, pool).text);
}

void plan_print_cmdline(const Report *report)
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

void plan_print_sysctl(const Report *report)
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
