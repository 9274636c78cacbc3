#include "simulated_kernel.h"

#include "base/text.h"

#define POOLS_DIRECTORY "/sys/kernel/mm/hugepages"
#define NODES_DIRECTORY "/sys/devices/system/node"

SimulatedNode simulated_sum(const SimulatedPool *pool)
{
    SimulatedNode sum = { 0 };

    FOR_EACH(node, pool->nodes, SIMULATED_NODES_MAX) {
        sum.total += node->total;
        sum.free += node->free;
        sum.surplus += node->surplus;
    }
    return sum;
}

uint64_t simulated_persistent(const SimulatedPool *pool)
{
    SimulatedNode sum = simulated_sum(pool);
    return sum.total - sum.surplus;
}

uint64_t simulated_in_use(const SimulatedPool *pool)
{
    SimulatedNode sum = simulated_sum(pool);
    return sum.total - sum.free + pool->reserved;
}

uint64_t simulated_pools_bytes(const SimulatedKernel *kernel)
{
    uint64_t bytes = 0;
    FOR_EACH(pool, kernel->pools, kernel->pool_count)
        bytes += simulated_sum(pool).total * pool->page_bytes;
    return bytes;
}

uint64_t simulated_available_bytes(const SimulatedKernel *kernel)
{
    return size_sub(kernel->memory_bytes, kernel->used_bytes + simulated_pools_bytes(kernel));
}

uint64_t simulated_commit_limit_bytes(const SimulatedKernel *kernel)
{
    return (kernel->memory_bytes - simulated_pools_bytes(kernel)) * SIMULATED_COMMIT_PERCENT / 100;
}

typedef enum {
    ALLOCATE,
    ALLOCATE_SURPLUS,
    RELEASE,
    RELEASE_SURPLUS,
    MAKE_SURPLUS,
    MAKE_PERSISTENT,
} Move;

static uint64_t move_on_node(const SimulatedKernel *kernel, SimulatedPool *pool, SimulatedNode *node,
                             Move move, uint64_t pages)
{
    switch (move) {
    case ALLOCATE:
    case ALLOCATE_SURPLUS:
        pages = MIN(pages, size_sub(node->reach, node->total));
        pages = MIN(pages, simulated_available_bytes(kernel) / pool->page_bytes);
        node->total += pages;
        node->free += pages;
        node->surplus += move == ALLOCATE_SURPLUS ? pages : 0;
        return pages;
    case RELEASE:
    case RELEASE_SURPLUS:
        pages = MIN(MIN(pages, node->free), move == RELEASE ? node->total - node->surplus : node->surplus);
        node->reach = MAX(node->reach, node->total);
        node->total -= pages;
        node->free -= pages;
        node->surplus -= move == RELEASE_SURPLUS ? pages : 0;
        return pages;
    case MAKE_SURPLUS:
        pages = MIN(pages, node->total - node->surplus);
        node->surplus += pages;
        return pages;
    default:
        pages = MIN(pages, node->surplus);
        node->surplus -= pages;
        return pages;
    }
}

/* Takes turns among the nodes, as the kernel does, and returns how many pages moved. */
static uint64_t move_pages(const SimulatedKernel *kernel, SimulatedPool *pool, int only_node, Move move,
                           uint64_t pages)
{
    uint64_t left = pages;

    for (uint64_t last = 0; left && left != last;) {
        uint64_t turn = MAX(left / kernel->node_count, 1);
        last = left;
        for (size_t n = 0; n < kernel->node_count; n++)
            if (only_node == ALL_NODES || (size_t)only_node == n)
                left -= move_on_node(kernel, pool, &pool->nodes[n], move, MIN(turn, left));
    }
    return pages - left;
}

void simulated_resize(SimulatedKernel *kernel, size_t p, int node, uint64_t pages)
{
    SimulatedPool *pool = &kernel->pools[p];

    if (node != ALL_NODES)
        pages += simulated_persistent(pool) - (pool->nodes[node].total - pool->nodes[node].surplus);
    move_pages(kernel, pool, node, MAKE_PERSISTENT, size_sub(pages, simulated_persistent(pool)));
    uint64_t lacking = size_sub(pages, simulated_persistent(pool));
    move_pages(kernel, pool, node, ALLOCATE, pool->gain_a_write ? MIN(lacking, pool->gain_a_write) : lacking);
    move_pages(kernel, pool, node, RELEASE,
               size_sub(simulated_persistent(pool), MAX(pages, simulated_in_use(pool))));
    move_pages(kernel, pool, node, MAKE_SURPLUS, size_sub(simulated_persistent(pool), pages));
}

bool simulated_map(SimulatedKernel *kernel, size_t p, uint64_t pages, Mapping *ret)
{
    SimulatedPool *pool = &kernel->pools[p], before = *pool;
    SimulatedNode sum = simulated_sum(pool);
    uint64_t lacking = size_sub(pages, sum.free - pool->reserved);

    if (lacking > size_sub(pool->overcommit, sum.surplus) ||
        move_pages(kernel, pool, ALL_NODES, ALLOCATE_SURPLUS, lacking) < lacking) {
        *pool = before;
        return false;
    }
    pool->reserved += pages;
    *ret = (Mapping){ .pool = p, .pages = pages };
    return true;
}

void simulated_touch(SimulatedKernel *kernel, Mapping *mapping, uint64_t pages)
{
    SimulatedPool *pool = &kernel->pools[mapping->pool];

    for (size_t n = 0; n < kernel->node_count; n++) {
        uint64_t here = MIN(pages, pool->nodes[n].free);
        pool->nodes[n].free -= here;
        pool->reserved -= here;
        mapping->touched[n] += here;
        pages -= here;
    }
}

void simulated_unmap(SimulatedKernel *kernel, Mapping *mapping)
{
    SimulatedPool *pool = &kernel->pools[mapping->pool];
    uint64_t untouched = mapping->pages;

    for (size_t n = 0; n < kernel->node_count; n++) {
        untouched -= mapping->touched[n];
        pool->nodes[n].free += mapping->touched[n];
        move_on_node(kernel, pool, &pool->nodes[n], RELEASE_SURPLUS, mapping->touched[n]);
    }
    pool->reserved -= untouched;
    move_pages(kernel, pool, ALL_NODES, RELEASE_SURPLUS, untouched);
    *mapping = (Mapping){ 0 };
}

typedef struct {
    size_t pool;
    int node;
    const char *name; /* NULL: the path is not a pool's file */
} PoolFile;

static PoolFile find_pool_file(const SimulatedKernel *kernel, const char *path)
{
    PoolFile file = { .node = ALL_NODES };
    const char *size = text_after(path, POOLS_DIRECTORY "/hugepages-");
    const char *node = size ? NULL : text_after(path, NODES_DIRECTORY "/node");
    char *rest;

    if (node) {
        file.node = (int)strtol(node, &rest, 10);
        size = (size_t)file.node < kernel->node_count ? text_after(rest, "/hugepages/hugepages-") : NULL;
    }
    if (!size)
        return file;
    uint64_t page_bytes = KiB(strtoull(size, &rest, 10));
    while (file.pool < kernel->pool_count && kernel->pools[file.pool].page_bytes != page_bytes)
        file.pool++;
    file.name = file.pool < kernel->pool_count ? text_after(rest, "kB/") : NULL;
    return file;
}

static int read_counter(const SimulatedKernel *kernel, PoolFile file, uint64_t *ret)
{
    const SimulatedPool *pool = &kernel->pools[file.pool];
    SimulatedNode share = file.node == ALL_NODES ? simulated_sum(pool) : pool->nodes[file.node];

    if (text_equal(file.name, "nr_hugepages"))
        *ret = share.total;
    else if (text_equal(file.name, "free_hugepages"))
        *ret = share.free;
    else if (text_equal(file.name, "surplus_hugepages"))
        *ret = share.surplus;
    else if (file.node == ALL_NODES && text_equal(file.name, "resv_hugepages"))
        *ret = pool->reserved;
    else if (file.node == ALL_NODES && text_equal(file.name, "nr_overcommit_hugepages"))
        *ret = pool->overcommit;
    else
        return -ENOENT;
    return 0;
}

static int read_number(const SimulatedKernel *kernel, const char *path, uint64_t *ret)
{
    PoolFile file = find_pool_file(kernel, path);

    if (file.name)
        return read_counter(kernel, file, ret);
    if (text_equal(path, NR_HUGEPAGES_PATH))
        *ret = simulated_persistent(&kernel->pools[kernel->default_pool]);
    else if (text_equal(path, "/proc/sys/vm/overcommit_memory"))
        *ret = kernel->strict_overcommit ? 2 : 0;
    else if (text_equal(path, "/proc/sys/vm/overcommit_ratio"))
        *ret = SIMULATED_COMMIT_PERCENT;
    else
        return -ENOENT;
    return 0;
}

static int read_file(Kernel *seam, const char *path, char *buffer, size_t buffer_bytes)
{
    const SimulatedKernel *kernel = (SimulatedKernel *)seam;
    uint64_t number;

    if (read_number(kernel, path, &number) == 0)
        text_print(buffer, buffer_bytes, "%" PRIu64 "\n", number);
    else if (text_equal(path, "/proc/meminfo"))
        text_print(buffer, buffer_bytes,
                   "MemTotal: %" PRIu64 " kB\nMemAvailable: %" PRIu64 " kB\nCommitLimit: %" PRIu64
                   " kB\nCommitted_AS: %" PRIu64 " kB\nHugepagesize: %" PRIu64 " kB\n",
                   kernel->memory_bytes >> 10, simulated_available_bytes(kernel) >> 10,
                   simulated_commit_limit_bytes(kernel) >> 10, kernel->used_bytes >> 10,
                   kernel->pools[kernel->default_pool].page_bytes >> 10);
    else if (text_equal(path, "/proc/sys/kernel/random/boot_id"))
        text_print(buffer, buffer_bytes, "boot-%u\n", kernel->boots);
    else if (text_equal(path, THP_PATH))
        text_print(buffer, buffer_bytes, "other [%s] choices\n", kernel->knobs[KNOB_THP].text);
    else if (text_equal(path, THP_SHMEM_PATH))
        text_print(buffer, buffer_bytes, "other [%s] choices\n", kernel->knobs[KNOB_THP_SHMEM].text);
    else if (text_equal(path, SHM_GROUP_PATH))
        text_print(buffer, buffer_bytes, "%s\n", kernel->knobs[KNOB_SHM_GROUP].text);
    else
        return -ENOENT;
    return 0;
}

static int write_counter(SimulatedKernel *kernel, PoolFile file, const char *value)
{
    SimulatedPool *pool = &kernel->pools[file.pool];
    uint64_t number;

    if (read_counter(kernel, file, &number) < 0)
        return -ENOENT;
    if (!text_after(file.name, "nr_"))
        return -EACCES;
    if (number_parse(value, &number) < 0)
        return -EINVAL;
    if (pool->write_error)
        return pool->write_error;
    if (kernel->is_old && pool->page_bytes >= GiB(1) && !text_equal(file.name, "nr_hugepages"))
        return -EINVAL;
    if (text_equal(file.name, "nr_hugepages"))
        simulated_resize(kernel, file.pool, file.node, number);
    else
        pool->overcommit = number;
    return 0;
}

static void defragment(SimulatedKernel *kernel, bool drops_cache)
{
    FOR_EACH(pool, kernel->pools, kernel->pool_count) {
        uint64_t gain = drops_cache ? TAKE(pool->gain_by_dropping, 0) : TAKE(pool->gain_by_compacting, 0);
        FOR_EACH(node, pool->nodes, kernel->node_count)
            node->reach = size_add(node->reach, gain);
    }
}

static int write_file(Kernel *seam, const char *path, const char *value)
{
    SimulatedKernel *kernel = (SimulatedKernel *)seam;
    PoolFile file = find_pool_file(kernel, path);

    if (kernel->sys_error && text_after(path, "/sys/"))
        return kernel->sys_error;
    if (file.name)
        return write_counter(kernel, file, value);
    if (text_equal(path, NR_HUGEPAGES_PATH))
        return write_counter(kernel, (PoolFile){ kernel->default_pool, ALL_NODES, "nr_hugepages" }, value);
    if (text_equal(path, "/proc/sys/vm/nr_overcommit_hugepages"))
        return write_counter(kernel, (PoolFile){ kernel->default_pool, ALL_NODES, "nr_overcommit_hugepages" },
                             value);

    if (text_equal(path, THP_PATH)) {
        if (!text_equal(value, "always") && !text_equal(value, "madvise") && !text_equal(value, "never"))
            return -EINVAL;
        SET(kernel->knobs[KNOB_THP].text, value);
    } else if (text_equal(path, THP_SHMEM_PATH)) {
        SET(kernel->knobs[KNOB_THP_SHMEM].text, value);
    } else if (text_equal(path, SHM_GROUP_PATH)) {
        SET(kernel->knobs[KNOB_SHM_GROUP].text, value);
    } else if (text_equal(path, "/proc/sys/vm/compact_memory")) {
        defragment(kernel, false);
    } else if (text_equal(path, "/proc/sys/vm/drop_caches")) {
        defragment(kernel, true);
    } else {
        return -ENOENT;
    }
    return 0;
}

static int list_directory(Kernel *seam, const char *path, char *buffer, size_t buffer_bytes)
{
    const SimulatedKernel *kernel = (SimulatedKernel *)seam;
    size_t length = 0;

    buffer[0] = '\0';
    if (text_equal(path, POOLS_DIRECTORY))
        for (size_t p = kernel->pool_count; p-- > 0; length = strlen(buffer))
            text_print(buffer + length, buffer_bytes - length, "hugepages-%" PRIu64 "kB\n",
                       kernel->pools[p].page_bytes >> 10);
    else if (text_equal(path, NODES_DIRECTORY))
        for (size_t n = kernel->node_count; n-- > 0; length = strlen(buffer))
            text_print(buffer + length, buffer_bytes - length, "node%zu\n", n);
    else
        return -ENOENT;
    return 0;
}

static CgroupLimit read_cgroup(Kernel *seam, pid_t pid, uint64_t page_bytes)
{
    (void)seam, (void)pid, (void)page_bytes;
    return CGROUP_NO_LIMIT;
}

static uint64_t read_clock(Kernel *seam)
{
    return ((SimulatedKernel *)seam)->now_usec;
}

SimulatedKernel simulated_kernel(uint64_t memory_bytes)
{
    return (SimulatedKernel){
        .kernel = { read_file, write_file, list_directory, read_cgroup, read_clock },
        .memory_bytes = memory_bytes,
        .node_count = 1,
        .knobs = { [KNOB_THP] = { "always" }, [KNOB_SHM_GROUP] = { "0" }, [KNOB_THP_SHMEM] = { "never" } },
    };
}

SimulatedPool *simulated_add_pool(SimulatedKernel *kernel, uint64_t page_bytes)
{
    SimulatedPool *pool = &kernel->pools[kernel->pool_count++];

    *pool = (SimulatedPool){ .page_bytes = page_bytes };
    FOR_EACH(node, pool->nodes, SIMULATED_NODES_MAX)
        node->reach = UINT64_MAX;
    return pool;
}
