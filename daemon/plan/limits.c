/* The memory that all pools together may take (rule 4). */
#include "plan/intent.h"

/* Under vm.overcommit_memory = 2, each byte of a pool takes commit_percent of a byte off CommitLimit. */
static uint64_t allowed_by_commit_limit(const Host *host, uint64_t pools_bytes, uint64_t keep_bytes)
{
    if (!host->strict_overcommit || !host->commit_percent)
        return UINT64_MAX;

    uint64_t limit_bytes = size_mul(host->commit_limit_bytes, 100) / host->commit_percent;
    uint64_t taken_bytes = size_mul(size_add(host->committed_bytes, keep_bytes), 100) / host->commit_percent;
    return size_sub(size_add(pools_bytes, limit_bytes), taken_bytes);
}

Limits limits_read(const Host *host, const Policy *policy)
{
    Limits limits = { .max_memory_bytes = amount_bytes(policy->max_memory, host->memory_bytes) };
    uint64_t keep_bytes = amount_bytes(policy->keep_available, host->memory_bytes);

    for (size_t p = 0; p < host->pool_count; p++) {
        limits.totals.in[p] = host->pools[p].total;
        limits.sizes.in[p] = pool_persistent(&host->pools[p]);
        limits.overcommits.in[p] = host->pools[p].overcommit;
    }
    uint64_t pools_bytes = host_bytes_of(host, &limits.totals);
    uint64_t usable_bytes = size_add(pools_bytes, host->available_bytes);

    limits.available_bytes = size_sub(usable_bytes, keep_bytes);
    limits.commit_bytes = allowed_by_commit_limit(host, pools_bytes, keep_bytes);
    limits.unattended_bytes = size_sub(usable_bytes, host->memory_bytes / 4);
    return limits;
}
