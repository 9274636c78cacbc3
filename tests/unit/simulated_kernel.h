/* Linux's huge page pools behind the Kernel seam, with faults on demand. kernel_contract_test.c keeps it
 * true. */
#pragma once

#include "kernel/kernel.h"

#define SIMULATED_POOLS_MAX 3
#define SIMULATED_NODES_MAX 3
#define SIMULATED_COMMIT_PERCENT 75 /* which leaves whole kilobytes of any page */

typedef struct {
    uint64_t total, free, surplus;
    uint64_t reach; /* fragmentation keeps `total` from growing past this */
} SimulatedNode;

typedef struct {
    uint64_t page_bytes, reserved, overcommit;
    SimulatedNode nodes[SIMULATED_NODES_MAX];
    uint64_t gain_a_write;                         /* the most that one write adds; 0 for no limit */
    uint64_t gain_by_compacting, gain_by_dropping; /* added to each node's reach, once */
    int write_error;                               /* a negative errno, or 0 */
} SimulatedPool;

/* A process's shared mapping. All zero is none. */
typedef struct {
    size_t pool;
    uint64_t pages;
    uint64_t touched[SIMULATED_NODES_MAX];
} Mapping;

typedef struct {
    Kernel kernel;
    uint64_t memory_bytes, used_bytes; /* the second without the pools */
    bool strict_overcommit;
    bool is_old;                              /* it makes no pages of 1GB on demand */
    SimulatedPool pools[SIMULATED_POOLS_MAX]; /* smallest pages first */
    size_t pool_count, default_pool, node_count;
    KnobValue knobs[KNOB_COUNT];
    unsigned boots;
    uint64_t now_usec;
    int sys_error; /* what every write below /sys fails with, or 0 */
} SimulatedKernel;

/* With one node, no pools and no faults. */
SimulatedKernel simulated_kernel(uint64_t memory_bytes);
SimulatedPool *simulated_add_pool(SimulatedKernel *kernel, uint64_t page_bytes);

/* The sums over a pool's nodes, and what follows from them. */
SimulatedNode simulated_sum(const SimulatedPool *pool);
uint64_t simulated_persistent(const SimulatedPool *pool);
uint64_t simulated_in_use(const SimulatedPool *pool);
uint64_t simulated_pools_bytes(const SimulatedKernel *kernel);
uint64_t simulated_available_bytes(const SimulatedKernel *kernel);
uint64_t simulated_commit_limit_bytes(const SimulatedKernel *kernel);

/* What a write to nr_hugepages does, on one node or on ALL_NODES. */
void simulated_resize(SimulatedKernel *kernel, size_t pool, int node, uint64_t pages);

/* False where mmap() would fail. */
bool simulated_map(SimulatedKernel *kernel, size_t pool, uint64_t pages, Mapping *ret);
void simulated_touch(SimulatedKernel *kernel, Mapping *mapping, uint64_t pages);
void simulated_unmap(SimulatedKernel *kernel, Mapping *mapping);
