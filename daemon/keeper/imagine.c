#include "keeper/imagine.h"

/* Freed pages pay the surplus off first. Only the difference of `free` and `reserved` counts in a plan. */
static void give_back(Pool *pool, uint64_t pages)
{
    uint64_t surplus = MIN(pages, pool->surplus);

    pool->free = pool_available(pool) + pages - surplus;
    pool->reserved = 0;
    pool->total -= surplus;
    pool->surplus -= surplus;
}

void imagine_restarts(Consumers *consumers, Host *host)
{
    FOR_EACH_IN(consumer, *consumers) {
        Usage *usage = &consumer->usage;
        int p = host_find_pool(host, usage->page_bytes);
        if (!consumer->is_imagined || !usage->huge_bytes || p < 0)
            continue;
        Pool *pool = &host->pools[p];
        uint64_t total = pool->total;
        give_back(pool, MIN(pages_for(usage->huge_bytes, pool->page_bytes), pool_in_use(pool)));
        host->available_bytes += (total - pool->total) * pool->page_bytes;
        consumer->cgroups[p].used_bytes = size_sub(consumer->cgroups[p].used_bytes, usage->huge_bytes);
        usage->huge_bytes = 0;
        usage->touches_huge_pages = false;
    }
}
