/* The machine, as the kernel reported it at one moment. */
#pragma once

#include "base/numa.h"
#include "base/size.h"

#define POOLS_MAX 8

/* A count for each of the host's pools. */
typedef struct {
    uint64_t in[POOLS_MAX];
} Pages;

typedef struct {
    unsigned id;
    uint64_t total, free, surplus;
} PoolNode;

typedef struct {
    uint64_t page_bytes;
    bool is_default;
    uint64_t total; /* with surplus */
    uint64_t free;  /* with reserved */
    uint64_t reserved, surplus;
    uint64_t overcommit; /* how many surplus pages the kernel may add on demand */
    PoolNode nodes[NODES_MAX];
    size_t node_count;
} Pool;

/* The kernel's settings that hugekeep keeps beside the pools. */
typedef enum {
    KNOB_THP,
    KNOB_SHM_GROUP,
    KNOB_THP_SHMEM,
    KNOB_COUNT
} Knob;

typedef struct {
    char text[24]; /* empty: the kernel has no such setting */
} KnobValue;

typedef struct {
    uint64_t memory_bytes, available_bytes;
    /* The largest mapping of small pages that the kernel accepts: RAM plus swap, or no limit under
     * vm.overcommit_memory = 1. It does not apply with `strict_overcommit`. */
    uint64_t largest_mapping_bytes;
    bool strict_overcommit;
    uint64_t commit_limit_bytes, committed_bytes;
    /* Under strict overcommit, the percentage of a pool's memory that comes off CommitLimit:
     * vm.overcommit_ratio, or 0 if vm.overcommit_kbytes is set. */
    unsigned commit_percent;
    Pool pools[POOLS_MAX]; /* smallest pages first */
    size_t pool_count;
    KnobValue knobs[KNOB_COUNT];
    uint64_t thp_bytes; /* of a transparent huge page; 0 if the kernel has none */
    /* From Linux 6.8 each THP size has modes of its own, which override `knobs`. These are the ones for
     * `thp_bytes`; empty if they inherit. */
    KnobValue overrides[KNOB_COUNT];
    bool can_collapse; /* MADV_COLLAPSE (Linux 6.1) can move a running server's memory onto THP */
    char release[80];
    char boot_id[40];
    uint64_t now_usec; /* by the monotonic clock */
} Host;

static inline bool pages_are_none(const Pages *pages)
{
    return memcmp(pages, &(Pages){ 0 }, sizeof *pages) == 0;
}

/* The size that the pool is set to. */
static inline uint64_t pool_persistent(const Pool *pool)
{
    return size_sub(pool->total, pool->surplus);
}

/* What a new mapping can have. */
static inline uint64_t pool_available(const Pool *pool)
{
    return size_sub(pool->free, pool->reserved);
}

/* Mapped, whether touched or not. */
static inline uint64_t pool_in_use(const Pool *pool)
{
    return size_sub(pool->total, pool_available(pool));
}

/* Its size once it is set to `target`: pages that are in use stay, as surplus. */
static inline uint64_t pool_total_at(const Pool *pool, uint64_t target)
{
    return MAX(target, pool_in_use(pool));
}

/* How many pages to add at a time: few enough to show progress, to stop in time, and to notice memory running
 * out. */
static inline uint64_t pool_step(const Pool *pool)
{
    return MAX(MiB(512) / pool->page_bytes, 1);
}

/* The index of the pool of that page size, 0 being the default size; -1 if the kernel has none. */
static inline int host_find_pool(const Host *host, uint64_t page_bytes)
{
    for (size_t i = 0; i < host->pool_count; i++)
        if (page_bytes ? host->pools[i].page_bytes == page_bytes : host->pools[i].is_default)
            return (int)i;
    return -1;
}

/* The NUMA nodes that have pools. */
NodeSet host_nodes(const Host *host);

/* Whether those nodes leave out one of the host's. 0 stands for all. */
static inline bool host_is_bound(const Host *host, NodeSet nodes)
{
    return nodes && (host_nodes(host) & ~nodes);
}

/* The mode that holds for transparent huge pages of thp_bytes. */
const char *host_thp_mode(const Host *host, Knob knob);

/* Whether a THP mode for shared memory may make the kernel refuse MADV_COLLAPSE on a server's segment. */
bool host_may_refuse_collapse(const Host *host);

/* The memory that so many pages of each pool take. */
uint64_t host_bytes_of(const Host *host, const Pages *pages);

/* Another machine like this one: that much memory, all of it free, and empty pools. */
Host host_unused(const Host *host, uint64_t memory_bytes);
