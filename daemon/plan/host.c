#include "plan/host.h"

Host host_unused(const Host *host, uint64_t memory_bytes)
{
    Host other = *host;

    other.memory_bytes = other.available_bytes = memory_bytes;
    other.strict_overcommit = false;
    FOR_EACH(pool, other.pools, other.pool_count) {
        pool->total = pool->free = pool->reserved = pool->surplus = 0;
        FOR_EACH(node, pool->nodes, pool->node_count)
            *node = (PoolNode){ .id = node->id };
    }
    return other;
}
