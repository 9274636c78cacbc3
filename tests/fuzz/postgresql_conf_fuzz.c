/* Any bytes as a postgresql.conf and as a command line, and what they set through to the estimate. */
#include <assert.h>

#include "base/file.h"
#include "postgres/conf/settings.h"
#include "postgres/size/estimate.h"

#define CONF "/conf.d/main.conf"
#define INCLUDED "/conf.d/other.conf"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void remove_tree(void)
{
    unlink(TREE(CONF));
    unlink(TREE(INCLUDED));
    rmdir(TREE("/conf.d"));
    rmdir(tree_root());
}

/* Includes can reach only what is in here. */
static void make_tree(void)
{
    static const char included[] = "shared_buffers = 1GB\n";
    char root[] = "/tmp/hugekeep-fuzz-XXXXXX";

    tree_set_root(must(mkdtemp(root)));
    atexit(remove_tree);
    if (directory_create(TREE("/conf.d"), 0700) < 0 ||
        file_create(TREE(INCLUDED), included, strlen(included), 0600) < 0)
        abort();
}

static void check_sizes(const Settings *settings, unsigned version)
{
    MemorySettings memory;
    Estimate estimate;
    Error error;

    int memory_result = settings_memory(settings, version, &memory, &error);
    int estimate_result = estimate_segment(settings, version, 0, &estimate, &error);
    assert(memory_result == 0 || memory_result == -EINVAL);
    assert(estimate_result == 0 || estimate_result == -EINVAL);
    if (memory_result == 0 && estimate_result == 0)
        assert(estimate.segment_bytes > memory.shared_buffers_bytes + estimate.extension_bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(settings_free) Settings settings = { 0 };
    CLEANUP(words_free) Words arguments = { 0 };
    AUTO_FREE char *line = must(strndup((const char *)data, size));
    Error error;

    if (!*tree_root())
        make_tree();
    unlink(TREE(CONF));
    if (file_create(TREE(CONF), data, size, 0600) < 0)
        abort();

    int r = settings_read_file(&settings, CONF, &error);
    assert(r == 0 || r == -E2BIG || (r == -EINVAL && text_after(error.text, "/conf.d/")));
    for (size_t i = 0; i < settings.directories.count; i++)
        assert(!strstr(PATH("%s/", settings.directories.items[i]), "/../"));

    if (words_split(&arguments, line) == 0)
        settings_read_arguments(&settings, arguments.items, arguments.count, "arguments", &error);
    for (unsigned version = 10; version <= 18; version++)
        check_sizes(&settings, version);
    return 0;
}
