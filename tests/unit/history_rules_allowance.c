/* The rules of the pool, as they hold for pages on demand and for starts that do not ask. */
#include "history_rules.h"

static uint64_t surplus_of(const SimulatedKernel *kernel, size_t p)
{
    return simulated_sum(&kernel->pools[p]).surplus;
}

/* What the pools come to if someone maps all that they can. */
static uint64_t reach_bytes(const SimulatedKernel *kernel)
{
    uint64_t bytes = simulated_pools_bytes(kernel);

    for (size_t p = 0; p < kernel->pool_count; p++)
        bytes += size_sub(kernel->pools[p].overcommit, surplus_of(kernel, p)) * kernel->pools[p].page_bytes;
    return bytes;
}

/* What is left to take, of ours. */
static bool any_is_open(const World *world)
{
    EACH_POOL(p)
        if (world->kernel.pools[p].overcommit >
            MAX(world->their_overcommit.in[p], surplus_of(&world->kernel, p)))
            return true;
    return false;
}

static bool is_by_daemon_with_allowance(const World *world)
{
    const Policy *policy = &world->config.policy;

    return policy->on_demand != ON_DEMAND_NEVER && policy->follow && world->turn.call != CALL_RELEASE;
}

static bool may_have_allowance(const World *world)
{
    return is_by_daemon_with_allowance(world) && world->turn.call != CALL_STOP;
}

void allowance_rules_after_write(const World *world, const SimulatedKernel *before)
{
    const SimulatedKernel *kernel = &world->kernel;
    const Policy *policy = &world->config.policy;
    bool is_raised = false;

    EACH_POOL(p) {
        const AllowanceLedger *ledger = &world->account.ledgers[p].allowance;
        uint64_t overcommit = kernel->pools[p].overcommit;
        if (overcommit == before->pools[p].overcommit)
            continue;
        RULE("5: the administrator's overcommit was lowered", overcommit >= world->their_overcommit.in[p]);
        RULE("8: an allowance was written before the intent was saved",
             overcommit >= ledger->theirs + ledger->least && overcommit <= ledger->theirs + ledger->most);
        is_raised = overcommit > before->pools[p].overcommit;
        /* Even a daemon that stops allows what a stranger has mapped beside a running server. */
        bool may_be_owed = world->turn.raced || used_by_others(world, p);
        if (is_raised)
            RULE("an allowance was opened against the config",
                 may_be_owed ? is_by_daemon_with_allowance(world) : may_have_allowance(world));
    }
    if (world->turn.raced || any_is_in_doubt(world) || !any_is_open(world) ||
        reach_bytes(kernel) <= reach_bytes(before))
        return;
    /* An allowance that the kernel will not take back does not keep a server on surplus pages. */
    if (world->turn.refused && !is_raised && simulated_pools_bytes(kernel) == simulated_pools_bytes(before))
        return;
    /* Growth never allows for the administrator's overcommit; only a raised allowance does. */
    uint64_t bytes = reach_bytes(kernel);
    EACH_POOL(p)
        if (!is_raised)
            bytes = size_sub(bytes, world->their_overcommit.in[p] * kernel->pools[p].page_bytes);
    RULE("4: with the allowance, the pools can be taken past max_memory",
         bytes <= limit_bytes(world, policy->max_memory));
    RULE("4: with the allowance, the pools can be taken into keep_available",
         bytes + kernel->used_bytes + limit_bytes(world, policy->keep_available) <= kernel->memory_bytes);
}

/* On a copy of the kernel that has the pages wherever there is memory. */
static bool restarts_on(SimulatedKernel kernel, const Server *server, Need need)
{
    Mapping mapping = server->mapping;

    FOR_EACH(pool, kernel.pools, kernel.pool_count)
        FOR_EACH(node, pool->nodes, SIMULATED_NODES_MAX)
            node->reach = UINT64_MAX;
    kernel.used_bytes = 0;
    simulated_unmap(&kernel, &mapping);
    return simulated_map(&kernel, need.pool, need.pages, &mapping);
}

static bool restarts_unasked(const World *world, const Server *server, Need need)
{
    return restarts_on(world->kernel, server, need);
}

/* All needs fit at once on top of what there is, and nothing stands between the keeper and the facts. */
static bool is_plain_and_has_room(const World *world)
{
    const SimulatedKernel *kernel = &world->kernel;
    const Policy *policy = &world->config.policy;
    uint64_t bytes = simulated_pools_bytes(kernel) + world->config.reserve_count * world->reserve.size_bytes;

    EACH_POOL(p) {
        bytes += (world->their_overcommit.in[p] + accounted_for(world, p, 0)) * kernel->pools[p].page_bytes;
        if (used_by_others(world, p) || world->account.ledgers[p].allowance.is_refused)
            return false;
    }
    EACH_SERVER(server) {
        bytes += server->need.pages * kernel->pools[server->need.pool].page_bytes;
        if (server->removed || server->unreadable || server->unsizable || server->probe_fails ||
            record_of(world, server)->released)
            return false;
    }
    return !kernel->strict_overcommit && bytes <= limit_bytes(world, policy->max_memory) &&
           bytes + kernel->used_bytes + limit_bytes(world, policy->keep_available) <= kernel->memory_bytes;
}

static bool all_have_their_pages(const World *world)
{
    EACH_SERVER(server)
        if (server->need.pages && !lot_of(world, server).covered)
            return false;
    EACH_POOL(p)
        if (surplus_of(&world->kernel, p) || kept(world, p) < accounted_for(world, p, 0))
            return false;
    return !any_is_in_doubt(world);
}

static void judge_follow(const World *world)
{
    if (!is_plain_and_has_room(world))
        return;
    EACH_SERVER(server)
        if (server->need.pages)
            RULE("there is room for all, yet a start that does not ask fails",
                 restarts_unasked(world, server, server->need));
    if (world->config.policy.on_demand == ON_DEMAND_PENDING && all_have_their_pages(world))
        RULE("every cluster has its pages, yet there is an allowance", !any_is_open(world));
}

/* With one pool, since the room is shared among those that clusters may use. */
static void judge_change(const World *world)
{
    if (world->kernel.pool_count > 1 || !world->account.ledgers[0].allowance.opens_at_change ||
        !is_plain_and_has_room(world))
        return;
    EACH_SERVER(server)
        if (server->need.pages)
            RULE("a start right after a change fails", restarts_unasked(world, server, server->need));
}

static void judge_loss(const World *world)
{
    EACH_SERVER(server)
        if (server->is_as_seen && server->segment.pages && is_plain_and_has_room(world) &&
            world->account.ledgers[server->segment.pool].ceiling >=
                accounted_for(world, server->segment.pool, 0) &&
            mapped_by(server, server->segment.pool) <= grant_of(world, server).in[server->segment.pool] &&
            world->account.in_use.in[server->segment.pool] >=
                simulated_in_use(&world->kernel.pools[server->segment.pool]))
            RULE("3: a crash right after the pool was lowered takes the server down",
                 restarts_unasked(world, server, server->segment));
}

/* The pools kept their sizes, and no limit asked for a smaller allowance. */
static bool was_free_to_keep_allowance(const World *world)
{
    const SimulatedKernel *before = &world->turn.before;
    const Policy *policy = &world->config.policy;
    uint64_t bytes = reach_bytes(before);

    EACH_POOL(p) {
        bytes += world->their_overcommit.in[p] * before->pools[p].page_bytes;
        if (kept(world, p) != kept_before(world, p))
            return false;
    }
    return !before->strict_overcommit && bytes <= limit_bytes(world, policy->max_memory) &&
           bytes + before->used_bytes + limit_bytes(world, policy->keep_available) <= before->memory_bytes;
}

/* A stranger's surplus is paid off with a server's pages, which it then needs the allowance to get back. */
static void judge_beside_stranger(const World *world, const Server *server)
{
    const Turn *turn = &world->turn;
    Need need = server->state == STOPPED ? server->need : server->segment;
    ReasonId reason = lot_of(world, server).reason;
    size_t p = need.pool;
    bool is_granted = need.pages && need.pages <= grant_of(world, server).in[p] &&
                      kept(world, p) >= granted_to(world, CONSUMER_CLUSTER, p) &&
                      (reason == REASON_NONE || reason == REASON_PAGES_TAKEN);

    if (turn->call == CALL_STOP && server->state == STOPPED)
        return;
    if (is_granted && turn->had_allowance[p] && used_by_others(world, p) &&
        restarts_on(turn->before, server, need))
        RULE("3: a cluster could get its grant back until the daemon lowered the allowance",
             restarts_unasked(world, server, need));
}

static bool runs_beside_stranger(const World *world, size_t p)
{
    EACH_SERVER(server)
        if (used_by_others(world, p) && (mapped_by(server, p) || is_in_doubt(server)))
            return true;
    return false;
}

void allowance_rules_after_call(const World *world)
{
    const Turn *turn = &world->turn;
    bool is_sign = turn->call == CALL_CHANGED || turn->call == CALL_LOWERED;

    if (turn->killed || turn->refused || turn->allowance_refused || turn->raced)
        return;
    EACH_POOL(p) {
        uint64_t allowance = world->kernel.pools[p].overcommit - world->their_overcommit.in[p];
        if (turn->call == CALL_STOP && is_by_daemon_with_allowance(world) && runs_beside_stranger(world, p))
            RULE("a daemon that stopped left more of its allowance than strangers have mapped",
                 allowance <= used_by_others(world, p));
        else if (!may_have_allowance(world) && !is_sign)
            RULE("an allowance was not withdrawn, or the administrator's value not put back", allowance == 0);
        if (turn->had_allowance[p] && !is_attended(turn) && is_by_daemon_with_allowance(world) &&
            !world->their_overcommit.in[p])
            RULE("what a stranger took of the allowance was made permanent",
                 kept(world, p) <=
                     MAX(kept_before(world, p), accounted_for(world, p, world->others_allowed_for.in[p])));
    }
    if (is_by_daemon_with_allowance(world) && !is_attended(turn) && !turn->stopped &&
        was_free_to_keep_allowance(world))
        EACH_SERVER(server)
            judge_beside_stranger(world, server);
    if (!may_have_allowance(world) || turn->stopped)
        return;
    if (turn->call == CALL_FOLLOW)
        judge_follow(world);
    else if (turn->call == CALL_CHANGED)
        judge_change(world);
    else if (turn->call == CALL_LOWERED)
        judge_loss(world);
}

void allowance_rules_after_look(const World *world, const Report *report)
{
    FOR_EACH_IN(cluster, report->clusters) {
        const Server *server = &world->servers[cluster->name[0] - 'a'];
        Need need = { lot_of(world, server).need.pool, cluster->pages.value };
        if (!cluster->next_start_on_demand)
            continue;
        RULE("11: a start was said to fit, and to depend on the allowance",
             cluster->next_start_fits != TRUTH_YES);
        if (reach_bytes(&world->kernel) <= world->kernel.memory_bytes)
            RULE("11: a start was said to get pages on demand, and does not",
                 restarts_unasked(world, server, need));
    }
}
