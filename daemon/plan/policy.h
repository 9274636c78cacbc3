/* What the administrator allows: the [pool] and [kernel] sections of the config. */
#pragma once

#include "base/numa.h"
#include "base/size.h"

/* A size, or a share of the host's memory. */
typedef struct {
    uint64_t bytes;
    unsigned permyriad; /* hundredths of a percent; counts where `bytes` is 0 */
} Amount;

static inline uint64_t amount_bytes(Amount amount, uint64_t memory_bytes)
{
    if (amount.bytes)
        return amount.bytes;
    return memory_bytes / 10000 * amount.permyriad + memory_bytes % 10000 * amount.permyriad / 10000;
}

typedef enum {
    DROP_CACHES_STARTING,
    DROP_CACHES_ALWAYS,
    DROP_CACHES_NEVER
} DropCaches;

typedef enum {
    ON_DEMAND_NEVER,
    ON_DEMAND_PENDING,
    ON_DEMAND_ALWAYS
} OnDemand;

#define RETURN_NEVER UINT64_MAX

/* The config owns the strings. A place is the "file:line" of a key, or NULL where it is not set. */
typedef struct {
    Amount max_memory;
    Amount keep_available;
    bool adopt;
    bool follow;
    bool observe;               /* the daemon writes nothing to the kernel */
    uint64_t return_after_usec; /* or RETURN_NEVER */
    OnDemand on_demand;
    DropCaches drop_caches;
    NodeSet nodes;
    char *nodes_place;
    char *thp;          /* "madvise", "never", "always" or "keep" */
    bool advises_shmem; /* thp_shmem = advise */
    char *shm_group;    /* "auto", "keep", a name or a gid */
    char *shm_group_place;
} Policy;
