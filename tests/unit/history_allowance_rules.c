/* The rules for pages on demand, and for starts that do not ask. */
#include "history_rules.h"

/* What the pools come to if someone maps all that they can. */
static uint64_t reach_bytes(const SimulatedKernel *kernel)
{
    uint64_t bytes = 0;

    FOR_EACH(pool, kernel->pools, kernel->pool_count)
        bytes +=
            MAX(simulated_persistent(pool) + pool->overcommit, simulated_in_use(pool)) * pool->page_bytes;
    return bytes;
}

/* Something is left to take, of ours. */
static bool is_open(const World *world, size_t p)
{
    return allowance_of(world, p) && world->kernel.pools[p].overcommit > surplus_of(&world->kernel, p);
}

static bool any_is_open(const World *world)
{
    EACH_POOL(p)
        if (is_open(world, p))
            return true;
    return false;
}

static bool may_have_allowance(const World *world)
{
    const Policy *policy = &world->config.policy;

    return policy->on_demand != ON_DEMAND_NEVER && policy->follow && world->daemon_runs;
}

void allowance_rules_after_write(const World *world, const SimulatedKernel *before)
{
    const SimulatedKernel *kernel = &world->kernel;
    const Policy *policy = &world->config.policy;
    bool is_raised = false;

    EACH_POOL(p) {
        if (kernel->pools[p].overcommit == before->pools[p].overcommit)
            continue;
        RULE("5: the administrator's overcommit was lowered",
             kernel->pools[p].overcommit >= world->twin.pools[p].overcommit);
        is_raised = kernel->pools[p].overcommit > before->pools[p].overcommit;
        if (is_raised)
            RULE("an allowance was opened against the config, or with no daemon", may_have_allowance(world));
    }
    uint64_t bytes = size_sub(reach_bytes(kernel), crashed_servers_bytes(world));
    if (world->turn.raced || world->turn.refused || !any_is_open(world) ||
        bytes <= MAX(reach_bytes(before), reach_bytes(&world->turn.before)))
        return;
    /* Growth never allows for the administrator's overcommit; only a raised allowance does. */
    EACH_POOL(p)
        if (!is_raised)
            bytes = size_sub(bytes, world->twin.pools[p].overcommit * kernel->pools[p].page_bytes);
    /* What is mapped is never up for decision. */
    uint64_t mapped_bytes = 0;
    EACH_POOL(p)
        mapped_bytes += in_use(world, p) * kernel->pools[p].page_bytes;
    if (bytes <= mapped_bytes)
        return;
    RULE("4: with the allowance, the pools can be taken past max_memory",
         bytes <= limit_bytes(world, policy->max_memory));
    RULE("4: with the allowance, the pools can be taken into keep_available",
         bytes + kernel->used_bytes + limit_bytes(world, policy->keep_available) <= kernel->memory_bytes);
}

/* All needs fit at once on top of what there is, and nothing stands between the keeper and the facts. */
static bool is_plain_and_has_room(const World *world)
{
    const SimulatedKernel *kernel = &world->kernel;
    uint64_t bytes = simulated_pools_bytes(kernel);

    EACH_POOL(p) {
        uint64_t pages =
            world->twin.pools[p].overcommit + world->pools[p].reserve_at_most + allocated_at_most(world, p);
        EACH_SERVER(server)
            pages += server->at_most.in[p] + pages_in(server->need, p);
        bytes += pages * kernel->pools[p].page_bytes;
        if (used_by_others(world, p) || world->pools[p].others || world->pools[p].is_unsure)
            return false;
    }
    EACH_SERVER(server)
        if (!is_plain(server) || server->is_released)
            return false;
    return !world->has_refused_allowance && is_within_limits(world, bytes);
}

static bool all_have_their_pages(const World *world)
{
    EACH_SERVER(server)
        if (server->need.pages && !lot_of(world, server).covered)
            return false;
    EACH_POOL(p)
        if (surplus_of(&world->kernel, p))
            return false;
    return !any_is_in_doubt(world);
}

static void judge_follow(const World *world)
{
    EACH_SERVER(server)
        if (server->need.pages)
            RULE("there is room for all, yet a start that does not ask fails",
                 restarts_on(roomy_kernel(world), server, server->need));
    if (world->config.policy.on_demand == ON_DEMAND_PENDING && all_have_their_pages(world))
        RULE("every cluster has its pages, yet there is an allowance", !any_is_open(world));
}

/* With one pool, since the room is shared among those that clusters may use. */
static void judge_change(const World *world)
{
    if (world->kernel.pool_count == 1 && world->had_room_for_all)
        EACH_SERVER(server)
            if (server->need.pages)
                RULE("a start right after a change fails",
                     restarts_on(roomy_kernel(world), server, server->need));
}

static void judge_loss(const World *world)
{
    EACH_SERVER(server)
        if (server->state == RUNNING && mapped_by(server, server->segment.pool) != server->seen_on.pages)
            return;
    EACH_SERVER(server)
        if (server->seen_on.pages && world->had_room_for_all)
            RULE("3: a crash right after the pool was lowered takes the server down",
                 restarts_on(roomy_kernel(world), server, server->segment));
}

/* Rule 5: what strangers have taken of an allowance is not allowed again until someone asks. */
static void judge_ratchet(const World *world, size_t p)
{
    const Tracked *tracked = &world->pools[p];
    uint64_t at_most = MAX(tracked->others_asked + allocated_at_most(world, p), tracked->reserve_at_most);

    EACH_SERVER(server) {
        if (!is_plain(server))
            return;
        at_most += MAX(server->at_most.in[p], pages_in(server->need, p));
    }
    /* A server that is starting over may be about to use the allowance, so that may stay, but not rise. */
    if (any_is_in_doubt(world))
        at_most = MAX(at_most, size_of(&world->kernel, p) + world->turn.before.pools[p].overcommit);
    if (tracked->others_let_in && !tracked->is_unsure && !world->twin.pools[p].overcommit)
        RULE("5: a stranger can take an allowance again and again",
             !is_open(world, p) ||
                 size_of(&world->kernel, p) + allowance_of(world, p) <= MAX(at_most, in_use(world, p)));
}

void allowance_rules_after_call(World *world)
{
    const Turn *turn = &world->turn;

    if (turn->call == CALL_START)
        world->has_refused_allowance = false;
    world->has_refused_allowance |= turn->allowance_refused || turn->refused;
    bool has_room = was_quiet(turn) && may_have_allowance(world) && is_plain_and_has_room(world);
    if (!is_urgent(turn))
        world->had_room_for_all =
            has_room && serves_needs(turn) && went_smoothly(turn) && all_have_their_pages(world);
    if (!was_quiet(turn))
        return;

    EACH_POOL(p) {
        if (!may_have_allowance(world) && !is_urgent(turn))
            RULE("5: an allowance was not withdrawn, or the administrator's value not put back",
                 world->kernel.pools[p].overcommit == world->twin.pools[p].overcommit);
        if (turn->call == CALL_FOLLOW && world->config.policy.on_demand == ON_DEMAND_PENDING)
            judge_ratchet(world, p);
    }
    if (has_room && turn->call == CALL_FOLLOW)
        judge_follow(world);
    else if (has_room && turn->call == CALL_CHANGED)
        judge_change(world);
    else if (has_room && turn->call == CALL_LOWERED)
        judge_loss(world);
}
