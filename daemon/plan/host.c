#include "plan/host.h"

#include "base/text.h"

NodeSet host_nodes(const Host *host)
{
    NodeSet nodes = 0;

    FOR_EACH(node, host->pools[0].nodes, host->pools[0].node_count)
        nodes |= UINT64_C(1) << node->id;
    return nodes;
}

const char *host_thp_mode(const Host *host, Knob knob)
{
    const char *global = host->knobs[knob].text;

    return host->overrides[knob].text[0] && !text_equal(global, "deny") ? host->overrides[knob].text : global;
}

uint64_t host_bytes_of(const Host *host, const Pages *pages)
{
    uint64_t bytes = 0;

    for (size_t p = 0; p < host->pool_count; p++)
        bytes = size_add(bytes, size_mul(pages->in[p], host->pools[p].page_bytes));
    return bytes;
}

Host host_unused(const Host *host, uint64_t memory_bytes)
{
    Host other = *host;

    other.memory_bytes = other.available_bytes = memory_bytes;
    other.strict_overcommit = false;
    FOR_EACH(pool, other.pools, other.pool_count) {
        pool->total = pool->free = pool->reserved = pool->surplus = pool->overcommit = 0;
        FOR_EACH(node, pool->nodes, pool->node_count)
            *node = (PoolNode){ .id = node->id };
    }
    return other;
}

bool host_may_refuse_collapse(const Host *host)
{
    const char *of_size = host->overrides[KNOB_THP_SHMEM].text;

    /* Some kernels obey the shmem_enabled file of one THP size even in MADV_COLLAPSE. `advise` refuses too,
     * since PostgreSQL does not call madvise() on its segment. */
    return text_equal(host->knobs[KNOB_THP_SHMEM].text, "deny") || text_equal(of_size, "never") ||
           text_equal(of_size, "advise");
}
