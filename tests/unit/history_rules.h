/* What the rules are told from: the simulated host's own facts. */
#pragma once

#include "history.h"

/* Each use has its own counter, which the linker gathers, so that a rule which no history reaches is noticed.
 */
typedef struct {
    const char *words;
    uint64_t tries;
} Rule;

#define RULE(words, holds)                                                                   \
    do {                                                                                     \
        static Rule rule __attribute__((section("rules"), used)) = { words, 0 };             \
        rule.tries++;                                                                        \
        if (!(holds))                                                                        \
            fail_msg("%s; to see it: HISTORY=%" PRIu64 " history_test", words, world->seed); \
    } while (0)

static inline uint64_t pages_in(Need need, size_t p)
{
    return need.pool == p ? need.pages : 0;
}

static inline uint64_t mapping_in(const Mapping *mapping, size_t p)
{
    return mapping->pool == p ? mapping->pages : 0;
}

static inline uint64_t mapped_by(const Server *server, size_t p)
{
    return mapping_in(&server->process.mapping, p);
}

static inline uint64_t size_of(const SimulatedKernel *kernel, size_t p)
{
    return simulated_persistent(&kernel->pools[p]);
}

static inline uint64_t total_of(const SimulatedKernel *kernel, size_t p)
{
    return simulated_sum(&kernel->pools[p]).total;
}

static inline uint64_t surplus_of(const SimulatedKernel *kernel, size_t p)
{
    return simulated_sum(&kernel->pools[p]).surplus;
}

static inline uint64_t in_use(const World *world, size_t p)
{
    return simulated_in_use(&world->kernel.pools[p]);
}

/* What hugekeep has added to the administrator's overcommit. */
static inline uint64_t allowance_of(const World *world, size_t p)
{
    return size_sub(world->kernel.pools[p].overcommit, world->twin.pools[p].overcommit);
}

/* Since the last look at the clusters. */
static inline bool has_allowed(const World *world)
{
    EACH_POOL(p)
        if (world->pools[p].allowed)
            return true;
    return false;
}

static inline uint64_t used_by_others(const World *world, size_t p)
{
    uint64_t pages = 0;

    FOR_EACH(stranger, world->strangers, STRANGERS_MAX)
        pages += mapping_in(&stranger->mapping, p);
    return pages;
}

static inline uint64_t allocated_at_most(const World *world, size_t p)
{
    uint64_t pages = 0;

    for (size_t i = 0; i < world->allocation_count; i++)
        pages += pages_in(world->allocations[i].need, p);
    return pages;
}

/* The keeper cannot tell such a server from one that has just crashed. */
static inline bool is_in_doubt(const Server *server)
{
    return server->state == CRASHED || (server->state == RUNNING && server->unreadable && !server->removed);
}

static inline bool any_is_in_doubt(const World *world)
{
    EACH_SERVER(server)
        if (is_in_doubt(server))
            return true;
    return false;
}

/* A crashed server's grant is as fixed as what is mapped, so no limit holds it back (rule 3). */
static inline uint64_t crashed_servers_bytes(const World *world)
{
    uint64_t bytes = 0;

    EACH_SERVER(server)
        EACH_POOL(p)
            if (is_in_doubt(server))
                bytes += server->at_most.in[p] * world->kernel.pools[p].page_bytes;
    return bytes;
}

/* Nothing stands between the keeper and the facts about it. */
static inline bool is_plain(const Server *server)
{
    return !server->removed && !server->unreadable && !server->unsizable && !server->probe_fails;
}

static inline Lot lot_of(const World *world, const Server *server)
{
    return world->turn.lots[server - world->servers];
}

static inline bool is_attended(const Turn *turn)
{
    return turn->freedom == MAY_REVIEW_ALL || turn->freedom == MAY_GROW;
}

static inline bool is_urgent(const Turn *turn)
{
    return turn->call == CALL_CHANGED || turn->call == CALL_LOWERED;
}

/* The call sizes the clusters, and its report tells each its lot. */
static inline bool serves_needs(const Turn *turn)
{
    return turn->call <= CALL_ALLOCATE;
}

static inline uint64_t limit_bytes(const World *world, Amount amount)
{
    return amount_bytes(amount, world->kernel.memory_bytes);
}

static inline bool is_within_limits(const World *world, uint64_t pools_bytes)
{
    const SimulatedKernel *kernel = &world->kernel;
    const Policy *policy = &world->config.policy;

    return !kernel->strict_overcommit && pools_bytes <= limit_bytes(world, policy->max_memory) &&
           pools_bytes + kernel->used_bytes + limit_bytes(world, policy->keep_available) <=
               kernel->memory_bytes;
}

/* It came to its end, no write was refused, and nothing was mapped or freed meanwhile. */
static inline bool was_quiet(const Turn *turn)
{
    return !turn->killed && !turn->refused && !turn->raced;
}

/* And the kernel gave all that was asked of it. */
static inline bool went_smoothly(const Turn *turn)
{
    return was_quiet(turn) && !turn->fell_short && !turn->stopped;
}

/* Whether the call could make up for what an allowance had let in. Other programs may have taken the memory
 * since, or the administrator may have lowered the limits. */
static inline bool could_make_up(const World *world)
{
    const Turn *turn = &world->turn;
    uint64_t bytes = simulated_pools_bytes(&turn->before);

    EACH_POOL(p)
        bytes += MIN(world->pools[p].allowed, used_by_others(world, p)) * world->kernel.pools[p].page_bytes;
    return went_smoothly(turn) && turn->freedom != MAY_NOT_GROW && !is_attended(turn) &&
           is_within_limits(world, bytes);
}

/* A copy to try starts on, with no overcommit to help. */
static inline SimulatedKernel bare_kernel(const World *world)
{
    SimulatedKernel kernel = world->kernel;

    EACH_POOL(p)
        kernel.pools[p].overcommit = 0;
    return kernel;
}

/* A copy on which the kernel finds every page that it is allowed to make. */
static inline SimulatedKernel roomy_kernel(const World *world)
{
    SimulatedKernel kernel = world->kernel;

    FOR_EACH(pool, kernel.pools, kernel.pool_count)
        FOR_EACH(node, pool->nodes, SIMULATED_NODES_MAX)
            node->reach = UINT64_MAX;
    kernel.memory_bytes = SIZE_BYTES_MAX;
    return kernel;
}

static inline bool restarts_on(SimulatedKernel kernel, const Server *server, Need need)
{
    Mapping mapping = server->process.mapping;

    simulated_unmap(&kernel, &mapping);
    return simulated_map(&kernel, need.pool, need.pages, &mapping);
}
