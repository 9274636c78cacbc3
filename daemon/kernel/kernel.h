/* The kernel's side: the pools and the knobs, in /proc/sys and /sys. All of that is read and written through
 * a Kernel, which the tests replace with a simulated one. Beside it, proc.h reads what /proc tells of a
 * process, and mounts.h the mount table. Nothing here decides anything. */
#pragma once

#include "base/cgroup.h"
#include "base/error.h"
#include "plan/host.h"

typedef struct Kernel Kernel;
struct Kernel {
    /* Reads at most buffer_bytes - 1 and adds a NUL. */
    int (*read)(Kernel *kernel, const char *path, char *buffer, size_t buffer_bytes);
    int (*write)(Kernel *kernel, const char *path, const char *value);
    /* The names in a directory, each followed by a newline. */
    int (*list)(Kernel *kernel, const char *path, char *buffer, size_t buffer_bytes);
    /* The tightest limit on a process's use of pages of that size. */
    CgroupLimit (*cgroup)(Kernel *kernel, pid_t pid, uint64_t page_bytes);
    uint64_t (*now_usec)(Kernel *kernel);
};

#define THP_DIRECTORY "/sys/kernel/mm/transparent_hugepage"
#define THP_PATH THP_DIRECTORY "/enabled"
#define THP_SHMEM_PATH THP_DIRECTORY "/shmem_enabled"
#define SHM_GROUP_PATH "/proc/sys/vm/hugetlb_shm_group"
#define NR_HUGEPAGES_PATH "/proc/sys/vm/nr_hugepages"

/* The files of the tree (base/file.h). */
Kernel *kernel_real(void);

/* The same, but what it reads stays open, so that a counter costs one pread(). For the server. */
Kernel *kernel_cached(void);

int kernel_read_host(Kernel *kernel, Host *ret, Error *error);

/* Reads again the counters of a pool that kernel_read_host() found. */
int kernel_read_pool(Kernel *kernel, Pool *pool);
int kernel_read_available(Kernel *kernel, uint64_t *ret_bytes);

#define ALL_NODES (-1)
typedef struct {
    char text[128];
} PoolPath;

/* The file that sets a pool's size, on one node or on ALL_NODES. */
PoolPath kernel_pool_path(uint64_t page_bytes, int node);

/* The kernel accepts a count that it cannot supply, so only the read-back into `pool` tells. */
int kernel_resize_pool(Kernel *kernel, Pool *pool, int node, uint64_t pages);

/* How many surplus pages the kernel may make on demand. This reads `pool` back too. */
PoolPath kernel_overcommit_path(uint64_t page_bytes);
int kernel_set_overcommit(Kernel *kernel, Pool *pool, uint64_t pages);

int kernel_compact(Kernel *kernel);
int kernel_drop_page_cache(Kernel *kernel);

int kernel_read_knob(Kernel *kernel, Knob knob, KnobValue *ret);
const char *kernel_knob_path(Knob knob);

/* The switch that overrides one of the two knobs of THP, for pages of that size. */
PoolPath kernel_override_path(Knob knob, uint64_t thp_bytes);

/* The NUMA nodes of a process's cpuset and, if we are its owner, of its memory policy. */
NodeSet kernel_process_nodes(Kernel *kernel, pid_t pid);

/* hugekeep=off on the kernel command line. */
bool kernel_says_off(Kernel *kernel);
