#include "keeper/pass.h"

#define OBSERVATIONS_MAX 4

void collect_caller(Kernel *kernel, const Host *host, Request *request)
{
    pid_t pid = request->caller.pid;
    bool names_cluster = request->cluster[0] || request->data_directory[0];
    int asked = host_find_pool(host, request->page_bytes);

    for (size_t p = 0; p < host->pool_count; p++) {
        request->cgroups[p] = CGROUP_NO_LIMIT;
        /* A caller outside this PID namespace has the pid 0, and its cgroup cannot be looked up. */
        if (pid && (names_cluster || (int)p == asked))
            request->cgroups[p] = kernel->cgroup(kernel, pid, host->pools[p].page_bytes);
    }
    if (pid && host->pools[0].node_count > 1)
        request->nodes = kernel_process_nodes(kernel, pid) & (request->nodes ? request->nodes : NODES_ALL);
}

int collect_consumers(Source **sources, const Host *host, const State *state, const Intent *intent,
                      Consumers *ret, Error *error)
{
    int r = 0;

    *ret = (Consumers){ .matches = must(calloc(intent->request_count + 1, sizeof(Match))),
                        .began_usec = host->now_usec };
    for (Source **source = sources; *source && r == 0; source++)
        r = (*source)->collect(*source, host, state, intent, ret, error);
    return r;
}

static void note_if_live(Source **sources, pid_t pid, Consumers *consumers)
{
    if (!pid)
        return;
    for (Source **source = sources; *source; source++)
        if ((*source)->is_server && (*source)->is_server(*source, pid))
            *ADD_TO(consumers->live_servers) = pid;
}

static bool same_use(const Host *a, const Host *b)
{
    for (size_t p = 0; p < a->pool_count; p++)
        if (pool_in_use(&a->pools[p]) != pool_in_use(&b->pools[p]))
            return false;
    return true;
}

int collect_again(Kernel *kernel, Source **sources, const State *state, const Intent *intent, Host *host,
                  Consumers *consumers, Error *error)
{
    /* Say that a server maps its segment after its mappings were read and before the pool's counters are.
     * Its pages would then count twice: as its need, and as pages that others use. So the mappings are
     * read again until the counters are the same before and after. */
    for (int tries = 0;; tries++) {
        Host before = *host;
        int r = kernel_read_host(kernel, host, error);
        if (r < 0)
            return r;
        if (same_use(&before, host) || tries == OBSERVATIONS_MAX)
            break;
        for (Source **source = sources; *source; source++)
            if ((*source)->observe)
                (*source)->observe(*source, host, consumers);
    }

    free(TAKE(consumers->live_servers.items, NULL));
    consumers->live_servers.count = 0;
    FOR_EACH_IN(record, state->records)
        note_if_live(sources, record->pid, consumers);
    FOR_EACH(request, intent->requests, intent->request_count)
        note_if_live(sources, request->caller.pid, consumers);
    return 0;
}

/* Changes a copy of a pool's counters to what they would be once a server has unmapped this many pages. As
 * in the kernel, surplus pages are freed first, and the rest become available. A plan goes only by `free`
 * less `reserved`, so all of that difference is put in `free`. */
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
