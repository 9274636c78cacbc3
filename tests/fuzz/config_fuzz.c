/* Any bytes are a config that keeps its promises, or get one line that names a place. */
#include "config/config.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

static void require(bool holds)
{
    if (!holds)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    CLEANUP(config_free) Config config;
    Error error = { "" };

    config_init(&config);
    if (config_add_source(&config, "f", (const char *)data, bytes, &error) < 0 ||
        config_finish(&config, &error) < 0) {
        require(text_after(error.text, "f:") && !strpbrk(error.text, "\n\r\x1B"));
        return 0;
    }
    require(config.policy.thp && config.policy.shm_group && config.policy.nodes);
    require(amount_bytes(config.policy.max_memory, GiB(1)) <= SIZE_BYTES_MAX);
    FOR_EACH(cluster, config.clusters, config.cluster_count) {
        const char *path = cluster->data_directory;
        require(!cluster->name || (*cluster->name && strlen(cluster->name) <= SECTION_NAME_BYTES_MAX));
        require(!path || (*path == '/' && strlen(path) < PATH_BYTES));
    }
    FOR_EACH(reserve, config.reserves, config.reserve_count)
        require(__builtin_popcountll(reserve->page_bytes) <= 1);

    /* The same file again, as a drop-in, adds nothing. */
    size_t sections = config.cluster_count + config.reserve_count;
    require(config_add_source(&config, "g", (const char *)data, bytes, &error) == 0);
    require(config.cluster_count + config.reserve_count == sections);
    return 0;
}
