#include "kernel/kernel.h"

#include "base/file.h"

#define POOLS_DIRECTORY "/sys/kernel/mm/hugepages"
#define NODES_DIRECTORY "/sys/devices/system/node"
#define OVERCOMMIT_PATH "/proc/sys/vm/nr_overcommit_hugepages"
#define MEMINFO_PATH "/proc/meminfo"

typedef struct {
    char text[8192];
} Meminfo;

static int read_number(Kernel *kernel, const char *path, uint64_t *ret)
{
    char text[32];
    int r = kernel->read(kernel, path, text, sizeof text);
    return r < 0 ? r : number_parse(text_trim(text), ret);
}

PoolPath kernel_pool_path(uint64_t page_bytes, int node)
{
    PoolPath path;

    if (node == ALL_NODES)
        PRINT(path.text, POOLS_DIRECTORY "/hugepages-%" PRIu64 "kB/nr_hugepages", page_bytes >> 10);
    else
        PRINT(path.text, NODES_DIRECTORY "/node%d/hugepages/hugepages-%" PRIu64 "kB/nr_hugepages", node,
              page_bytes >> 10);
    return path;
}

/* Reads the counter `name` of the directory that `path` is in, and leaves that name in `path`. A counter
 * cannot exceed `whole`, so where that is 0 it is not read: an empty pool then costs GetPools two reads, and
 * not five. */
static int read_counter(Kernel *kernel, PoolPath *path, const char *name, uint64_t whole, uint64_t *ret)
{
    *ret = 0;
    if (!whole)
        return 0;

    char *file = strrchr(path->text, '/') + 1;
    text_set(file, sizeof path->text - (size_t)(file - path->text), name);
    return read_number(kernel, path->text, ret);
}

static int read_share(Kernel *kernel, PoolPath *path, const PoolNode *whole, PoolNode *ret)
{
    int r = read_counter(kernel, path, "nr_hugepages", whole->total, &ret->total);
    if (r == 0)
        r = read_counter(kernel, path, "free_hugepages", MIN(whole->free, ret->total), &ret->free);
    if (r == 0)
        r = read_counter(kernel, path, "surplus_hugepages", MIN(whole->surplus, ret->total), &ret->surplus);
    return r;
}

/* Without /sys, as in some containers, the default pool can still be read and set in /proc. */
static int read_pool_from_meminfo(Kernel *kernel, Pool *pool)
{
    Meminfo meminfo;
    int r = kernel->read(kernel, MEMINFO_PATH, meminfo.text, sizeof meminfo.text);
    if (r < 0)
        return r;

    pool->total = field_number(meminfo.text, "HugePages_Total");
    pool->free = field_number(meminfo.text, "HugePages_Free");
    pool->reserved = field_number(meminfo.text, "HugePages_Rsvd");
    pool->surplus = field_number(meminfo.text, "HugePages_Surp");
    read_number(kernel, OVERCOMMIT_PATH, &pool->overcommit);
    return 0;
}

int kernel_read_pool(Kernel *kernel, Pool *pool)
{
    static const PoolNode unknown = { .total = UINT64_MAX, .free = UINT64_MAX, .surplus = UINT64_MAX };
    PoolPath path = kernel_pool_path(pool->page_bytes, ALL_NODES);
    PoolNode whole = { 0 };

    int r = read_share(kernel, &path, &unknown, &whole);
    if (r == 0)
        r = read_counter(kernel, &path, "resv_hugepages", whole.free, &pool->reserved);
    if (r < 0)
        return r == -ENOENT && pool->is_default ? read_pool_from_meminfo(kernel, pool) : r;
    pool->total = whole.total;
    pool->free = whole.free;
    pool->surplus = whole.surplus;
    read_counter(kernel, &path, "nr_overcommit_hugepages", UINT64_MAX, &pool->overcommit);

    if (pool->node_count == 1) {
        whole.id = pool->nodes[0].id;
        pool->nodes[0] = whole;
        return 0;
    }
    for (size_t i = 0; i < pool->node_count && r == 0; i++) {
        path = kernel_pool_path(pool->page_bytes, (int)pool->nodes[i].id);
        r = read_share(kernel, &path, &whole, &pool->nodes[i]);
    }
    return r;
}

static void add_pool(Host *host, uint64_t page_bytes)
{
    if (!page_bytes || host->pool_count == POOLS_MAX || host_find_pool(host, page_bytes) >= 0)
        return;

    size_t at = host->pool_count++;
    for (; at > 0 && host->pools[at - 1].page_bytes > page_bytes; at--)
        host->pools[at].page_bytes = host->pools[at - 1].page_bytes;
    host->pools[at].page_bytes = page_bytes;
}

/* The numbers that follow `prefix` in a directory's names, one a call; false after the last. */
static bool next_numbered(char **names, const char *prefix, uint64_t *ret)
{
    for (char *name; (name = strsep(names, "\n"));) {
        const char *digits = text_after(name, prefix);
        if (digits && *digits >= '0' && *digits <= '9') {
            *ret = strtoull(digits, NULL, 10);
            return true;
        }
    }
    return false;
}

static int read_pools(Kernel *kernel, uint64_t default_bytes, Host *host, Error *error)
{
    char names[4096], *cursor = names;
    NodeSet nodes = 0;
    uint64_t number;

    add_pool(host, default_bytes);
    if (kernel->list(kernel, POOLS_DIRECTORY, names, sizeof names) == 0)
        while (next_numbered(&cursor, "hugepages-", &number))
            add_pool(host, KiB(number));
    cursor = names;
    if (kernel->list(kernel, NODES_DIRECTORY, names, sizeof names) == 0)
        while (next_numbered(&cursor, "node", &number))
            nodes |= number < NODES_MAX ? UINT64_C(1) << number : 0;

    FOR_EACH(pool, host->pools, host->pool_count) {
        pool->is_default = pool->page_bytes == default_bytes;
        /* A node with no memory has no such file. */
        for (unsigned id = 0; id < NODES_MAX; id++)
            if (nodes_have(nodes, id) &&
                read_number(kernel, kernel_pool_path(pool->page_bytes, (int)id).text, &number) == 0)
                pool->nodes[pool->node_count++].id = id;
        int r = kernel_read_pool(kernel, pool);
        if (r < 0)
            return error_set(error, r, "cannot read the counters beside %s: %s",
                             kernel_pool_path(pool->page_bytes, ALL_NODES).text, strerror(-r));
    }
    return 0;
}

static uint64_t available_in(const Meminfo *meminfo)
{
    return KiB(
        field_number(meminfo->text, field_find(meminfo->text, "MemAvailable") ? "MemAvailable" : "MemFree"));
}

int kernel_read_available(Kernel *kernel, uint64_t *ret_bytes)
{
    Meminfo meminfo;
    int r = kernel->read(kernel, MEMINFO_PATH, meminfo.text, sizeof meminfo.text);
    if (r == 0)
        *ret_bytes = available_in(&meminfo);
    return r;
}

static void read_overcommit(Kernel *kernel, Host *host)
{
    uint64_t mode = 0, fixed_kb = 0, percent = 50;

    read_number(kernel, "/proc/sys/vm/overcommit_memory", &mode);
    host->strict_overcommit = mode == 2;
    if (mode == 1)
        host->largest_mapping_bytes = UINT64_MAX;
    if (!host->strict_overcommit)
        return;
    read_number(kernel, "/proc/sys/vm/overcommit_kbytes", &fixed_kb);
    read_number(kernel, "/proc/sys/vm/overcommit_ratio", &percent);
    host->commit_percent = fixed_kb ? 0 : (unsigned)percent;
}

const char *kernel_knob_path(Knob knob)
{
    static const char *const paths[KNOB_COUNT] = {
        [KNOB_THP] = THP_PATH, [KNOB_SHM_GROUP] = SHM_GROUP_PATH, [KNOB_THP_SHMEM] = THP_SHMEM_PATH
    };
    return paths[knob];
}

PoolPath kernel_override_path(Knob knob, uint64_t thp_bytes)
{
    PoolPath path;

    PRINT(path.text, THP_DIRECTORY "/hugepages-%" PRIu64 "kB/%s", thp_bytes >> 10,
          basename(kernel_knob_path(knob)));
    return path;
}

static int read_knob_file(Kernel *kernel, const char *path, KnobValue *ret)
{
    char text[128];

    *ret = (KnobValue){ 0 };
    int r = kernel->read(kernel, path, text, sizeof text);
    if (r < 0)
        return r;

    /* A choice reads "always [madvise] never". */
    char *value = strchr(text, '[') ? strchr(text, '[') + 1 : text;
    value[strcspn(value, "]\n")] = '\0';
    SET(ret->text, value);
    return 0;
}

int kernel_read_knob(Kernel *kernel, Knob knob, KnobValue *ret)
{
    return read_knob_file(kernel, kernel_knob_path(knob), ret);
}

static void read_thp(Kernel *kernel, Host *host)
{
    static const Knob knobs[] = { KNOB_THP, KNOB_THP_SHMEM };

    if (kernel->read(kernel, "/proc/sys/kernel/osrelease", host->release, sizeof host->release) < 0)
        host->release[0] = '\0';
    host->release[strcspn(host->release, "\n")] = '\0';
    if (read_number(kernel, THP_DIRECTORY "/hpage_pmd_size", &host->thp_bytes) < 0)
        return;
    FOR_EACH(knob, knobs, ARRAY_SIZE(knobs)) {
        KnobValue value;
        read_knob_file(kernel, kernel_override_path(*knob, host->thp_bytes).text, &value);
        if (!text_equal(value.text, "inherit"))
            host->overrides[*knob] = value;
    }
    host->can_collapse = strverscmp(host->release, "6.1") >= 0;
}

int kernel_read_host(Kernel *kernel, Host *ret, Error *error)
{
    Meminfo meminfo;
    int r = kernel->read(kernel, MEMINFO_PATH, meminfo.text, sizeof meminfo.text);
    if (r < 0)
        return error_set(error, r, "cannot read %s: %s; is /proc mounted?", TREE(MEMINFO_PATH), strerror(-r));

    *ret = (Host){
        .memory_bytes = KiB(field_number(meminfo.text, "MemTotal")),
        .now_usec = kernel->now_usec(kernel),
        .available_bytes = available_in(&meminfo),
        .commit_limit_bytes = KiB(field_number(meminfo.text, "CommitLimit")),
        .committed_bytes = KiB(field_number(meminfo.text, "Committed_AS")),
    };
    ret->largest_mapping_bytes = ret->memory_bytes + KiB(field_number(meminfo.text, "SwapTotal"));
    read_overcommit(kernel, ret);
    for (Knob knob = 0; knob < KNOB_COUNT; knob++)
        kernel_read_knob(kernel, knob, &ret->knobs[knob]);
    read_thp(kernel, ret);
    if (kernel->read(kernel, "/proc/sys/kernel/random/boot_id", ret->boot_id, sizeof ret->boot_id) == 0)
        text_trim(ret->boot_id);
    return read_pools(kernel, KiB(field_number(meminfo.text, "Hugepagesize")), ret, error);
}

PoolPath kernel_overcommit_path(uint64_t page_bytes)
{
    PoolPath path;

    PRINT(path.text, POOLS_DIRECTORY "/hugepages-%" PRIu64 "kB/nr_overcommit_hugepages", page_bytes >> 10);
    return path;
}

/* `sysctl_path` is a second way to the default pool, for where /sys is closed; or NULL. */
static int write_pool(Kernel *kernel, Pool *pool, const char *path, const char *sysctl_path, uint64_t pages)
{
    char value[24];

    PRINT(value, "%" PRIu64, pages);
    int r = kernel->write(kernel, path, value);
    if ((r == -EROFS || r == -ENOENT || r == -EACCES) && pool->is_default && sysctl_path &&
        kernel->write(kernel, sysctl_path, value) == 0)
        r = 0;
    int read_back = kernel_read_pool(kernel, pool);
    return r < 0 ? r : read_back;
}

int kernel_resize_pool(Kernel *kernel, Pool *pool, int node, uint64_t pages)
{
    return write_pool(kernel, pool, kernel_pool_path(pool->page_bytes, node).text,
                      node == ALL_NODES ? NR_HUGEPAGES_PATH : NULL, pages);
}

int kernel_set_overcommit(Kernel *kernel, Pool *pool, uint64_t pages)
{
    return write_pool(kernel, pool, kernel_overcommit_path(pool->page_bytes).text, OVERCOMMIT_PATH, pages);
}

int kernel_compact(Kernel *kernel)
{
    return kernel->write(kernel, "/proc/sys/vm/compact_memory", "1");
}

int kernel_drop_page_cache(Kernel *kernel)
{
    return kernel->write(kernel, "/proc/sys/vm/drop_caches", "1");
}

static NodeSet nodes_in(const char *text)
{
    NodeSet nodes = NODES_ALL;

    if (text)
        nodes_parse(MESSAGE("%.*s", (int)strspn(text, "0123456789,-"), text), &nodes);
    return nodes;
}

NodeSet kernel_process_nodes(Kernel *kernel, pid_t pid)
{
    char status[16384], first_mapping[128];
    NodeSet nodes = NODES_ALL;

    if (kernel->read(kernel, PATH("/proc/%d/status", pid), status, sizeof status) == 0)
        nodes = nodes_in(field_find(status, "Mems_allowed_list"));
    if (kernel->read(kernel, PATH("/proc/%d/numa_maps", pid), first_mapping, sizeof first_mapping) < 0)
        return nodes;

    first_mapping[strcspn(first_mapping, "\n")] = '\0';
    const char *policy = strstr(first_mapping, " bind"), *list = policy ? strchr(policy, ':') : NULL;
    return nodes & nodes_in(list ? list + 1 : NULL);
}

bool kernel_says_off(Kernel *kernel)
{
    char line[4096], *cursor = line;
    bool off = false;

    if (kernel->read(kernel, "/proc/cmdline", line, sizeof line) < 0)
        return false;
    for (char *word; (word = strsep(&cursor, " \t\n"));) {
        const char *value = text_after(word, "hugekeep=");
        if (value)
            off = text_equal(value, "off") || text_equal(value, "0") || text_equal(value, "no") ||
                  text_equal(value, "false");
    }
    return off;
}
