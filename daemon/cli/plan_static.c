/* A plan as the static settings that would do the same. */
#include "base/file.h"
#include "cli/cli.h"
#include "postgres/json.h"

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
static Path kernel_count(const json_t *pool)
{
    Path by_node = { "" };
    bool leaves_one_out = false;
    json_t *node;
    size_t index;

    json_array_foreach(json_object_get(pool, "nodes"), index, node) {
        uint64_t target = json_count_at(node, "target");
        leaves_one_out |= !target;
        if (target)
            by_node = path_format("%s%s%" PRIu64 ":%" PRIu64, by_node.text, by_node.text[0] ? "," : "",
                                  json_count_at(node, "node"), target);
    }
    return leaves_one_out && by_node.text[0] ? by_node
                                             : path_format("%" PRIu64, json_count_at(pool, "target"));
}

static Path pool_arguments(const json_t *pool)
{
    return path_format("hugepagesz=%s hugepages=%s", kernel_size(json_count_at(pool, "page_bytes")).text,
                       kernel_count(pool).text);
}

void plan_print_cmdline(const json_t *report)
{
    CLEANUP(words_free) Words words = { 0 };
    json_t *pool;
    size_t index;

    json_array_foreach(json_object_get(report, "pools"), index, pool) {
        uint64_t page_bytes = json_count_at(pool, "page_bytes");
        if (json_true_at(pool, "default") && page_bytes != MiB(2))
            words_add_format(&words, "default_hugepagesz=%s", kernel_size(page_bytes).text);
        if (json_count_at(pool, "target"))
            words_add(&words, pool_arguments(pool).text);
    }
    if (*json_string_at(report, "thp_wanted"))
        words_add_format(&words, "transparent_hugepage=%s", json_string_at(report, "thp_wanted"));
    if (json_count_at(report, "shm_group_wanted"))
        words_add_format(&words, "sysctl.vm.hugetlb_shm_group=%" PRIu64,
                         json_count_at(report, "shm_group_wanted"));
    for (size_t i = 0; i < words.count; i++)
        printf("%s%s", i ? " " : "", words.items[i]);
    putchar('\n');
}

void plan_print_sysctl(const json_t *report)
{
    json_t *pool;
    size_t index;

    json_array_foreach(json_object_get(report, "pools"), index, pool)
        if (json_true_at(pool, "default"))
            printf("vm.nr_hugepages = %" PRIu64 "\n", json_count_at(pool, "target"));
    if (json_count_at(report, "shm_group_wanted"))
        printf("vm.hugetlb_shm_group = %" PRIu64 "\n", json_count_at(report, "shm_group_wanted"));
    json_array_foreach(json_object_get(report, "pools"), index, pool)
        if (!json_true_at(pool, "default") && json_count_at(pool, "target"))
            printf("# No sysctl sets this pool; boot with: %s\n", pool_arguments(pool).text);
    if (*json_string_at(report, "thp_wanted"))
        printf("# No sysctl sets THP; boot with: transparent_hugepage=%s\n",
               json_string_at(report, "thp_wanted"));
}
