/* Finds pool pages that are no cluster's: unclaimed ones, the daemon's loan, or ones added for the moment. */
#include <sched.h>

#include "base/clock.h"
#include "cli/bench.h"
#include "keeper/lock.h"
#include "postgres/json.h"
#include "service/client.h"

#define PATIENCE_USEC SECONDS(10)

/* Ask knows the grants. Status also knows a [reserve], and a stopped cluster that has no grant yet. */
static bool are_unclaimed(const Options *options, const Config *config, const Request *request)
{
    Keeper keeper = keeper_for(options, config);
    json_auto_t *answer = NULL, *status = NULL;
    json_t *pool;
    size_t index;
    Error error;

    if (keeper_ask(&keeper, request, &answer, &error) < 0 || !json_true_at(answer, "fits") ||
        status_fetch(options, &status, &error) < 0)
        return false;
    json_array_foreach(json_object_get(status, "pools"), index, pool)
        if (json_count_at(pool, "page_bytes") == request->page_bytes)
            return json_count_at(pool, "idle") >= json_count_at(answer, "pages");
    return false;
}

/* Plans a loan of all that is free and `pages` more, to learn whether the pool may grow by that many. */
static Shortfall limit_against(const Host *host, const Policy *policy, size_t pool, uint64_t pages)
{
    Demand loan = {
        .kind = DEMAND_LOAN, .name = "", .pool = pool, .pages = pool_available(&host->pools[pool]) + pages
    };
    Plan plan = { .mode = PLAN_RESERVE, .host = host, .policy = policy, .demands = &loan, .demand_count = 1 };

    plan_make(&plan);
    return loan.shortfall;
}

/* Adding to one node and taking from the same leaves the clusters' spread as it was. */
static int choose_node(const Pool *pool, NodeSet allowed)
{
    unsigned here = 0;
    int chosen = ALL_NODES;

    getcpu(NULL, &here);
    FOR_EACH(node, pool->nodes, pool->node_count)
        if (nodes_have(allowed, node->id) && (chosen == ALL_NODES || node->id == here))
            chosen = (int)node->id;
    return chosen;
}

static uint64_t share(const Borrowed *borrowed)
{
    FOR_EACH(node, borrowed->pool.nodes, borrowed->pool.node_count)
        if ((int)node->id == borrowed->node)
            return size_sub(node->total, node->surplus);
    return pool_persistent(&borrowed->pool);
}

static int add_pages(const Options *options, const Policy *policy, const Request *request, Borrowed *borrowed,
                     Error *error)
{
    uint64_t pages = pages_for(request->size_bytes, request->page_bytes);
    Host host;

    if (geteuid() != 0)
        return error_set(error, -EPERM, "too few are unclaimed; run this as root, which can add some");
    if (kernel_says_off(kernel_real()))
        return error_set(error, -EPERM,
                         "too few are unclaimed, and hugekeep=off is on the kernel command line");
    borrowed->lock_fd = lock_writers(options->places.runtime_directory, now_usec() + PATIENCE_USEC, error);
    int r = borrowed->lock_fd < 0 ? borrowed->lock_fd : kernel_read_host(kernel_real(), &host, error);
    if (r < 0)
        return r;

    size_t pool = (size_t)MAX(host_find_pool(&host, request->page_bytes), 0);
    if (host.pools[pool].surplus)
        return error_set(error, -EBUSY, "the pool has surplus pages, which adding to it would disturb");
    Shortfall limit = limit_against(&host, policy, pool, pages);
    if (limit != SHORT_NONE)
        return error_set(error, -ENOSPC, "adding %s would go beyond %s", SIZE(pages * request->page_bytes),
                         limit == SHORT_MAX_MEMORY       ? "max_memory"
                         : limit == SHORT_KEEP_AVAILABLE ? "keep_available"
                                                         : "the kernel's CommitLimit");

    borrowed->pool = host.pools[pool];
    borrowed->node = choose_node(&borrowed->pool, policy->nodes);
    uint64_t before = share(borrowed);
    r = kernel_resize_pool(kernel_real(), &borrowed->pool, borrowed->node, before + pages);
    kernel_read_pool(kernel_real(), &borrowed->pool);
    borrowed->added_pages = size_sub(share(borrowed), before);
    if (r < 0)
        return error_set(error, r, "cannot write %s: %s",
                         kernel_pool_path(request->page_bytes, borrowed->node).text, strerror(-r));
    if (borrowed->added_pages < pages)
        return error_set(error, -ENOMEM,
                         "the kernel found %" PRIu64 " of %" PRIu64 " pages: memory is fragmented",
                         borrowed->added_pages, pages);
    return 0;
}

Borrowed bench_borrow(const Options *options, const Config *config, uint64_t bytes, Column *column)
{
    Request request = { .kind = REQUEST_ASK,
                        .uid = geteuid(),
                        .gid = getegid(),
                        .pid = getpid(),
                        .size_bytes = bytes,
                        .page_bytes = column->page_bytes };
    Borrowed borrowed = { .lock_fd = -1 };
    json_auto_t *answer = NULL;
    Error error;

    if (are_unclaimed(options, config, &request)) {
        column->source = "unclaimed";
        return borrowed;
    }
    request.kind = REQUEST_RESERVE;
    int r =
        client_call(options->places.runtime_directory, &request, now_usec() + PATIENCE_USEC, &answer, &error);
    if (r == 0 && !json_true_at(answer, "fits"))
        r = error_set(&error, -ENOSPC, "%s", json_string_at(answer, "reason"));

    if (r == 0)
        column->source = "reserved";
    else if (r != -ECONNREFUSED)
        error_set(&column->missing, r, "the daemon reserved none: %s", error.text);
    else if (add_pages(options, &config->policy, &request, &borrowed, &column->missing) == 0)
        column->source = "added";
    return borrowed;
}

void bench_give_back(Borrowed *borrowed)
{
    Pool *pool = &borrowed->pool;

    if (borrowed->added_pages && kernel_read_pool(kernel_real(), pool) == 0) {
        /* A server may have started on them since, and must not be left on surplus pages. */
        uint64_t before = share(borrowed), unused = MIN(borrowed->added_pages, pool_available(pool));
        kernel_resize_pool(kernel_real(), pool, borrowed->node, size_sub(before, unused));
        if (pool->surplus)
            kernel_resize_pool(kernel_real(), pool, ALL_NODES, pool->total);
        uint64_t left = size_sub(share(borrowed) + borrowed->added_pages, before);
        if (left)
            warn_user("%" PRIu64 " added pages of %s stay, since something else has mapped them", left,
                      SIZE(pool->page_bytes));
    }
    close_descriptor(&borrowed->lock_fd);
}
