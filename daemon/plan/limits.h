/* How much memory all pools together may take: rule 4. The limits are read once, before the keeper's first
 * write. They depend on the pools' sizes, so reading them again would let its own writes change its mind. */
#pragma once

#include "plan/host.h"
#include "plan/policy.h"

typedef struct {
    uint64_t max_memory_bytes;
    uint64_t available_bytes;  /* the pools and the available memory, less keep_available */
    uint64_t commit_bytes;     /* the same for CommitLimit, under vm.overcommit_memory = 2 */
    uint64_t unattended_bytes; /* what leaves a quarter of RAM available: rule 7 */
    Pages totals, sizes;       /* the pools at that moment, with and without their surplus pages */
} Limits;

Limits limits_read(const Host *host, const Policy *policy);

/* The lowest of the first three. */
static inline uint64_t limits_lowest_bytes(const Limits *limits)
{
    return MIN(limits->max_memory_bytes, MIN(limits->available_bytes, limits->commit_bytes));
}
