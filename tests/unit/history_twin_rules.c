/* Rule 9, never worse than without: every start that succeeds on the twin succeeds on the host. The
 * exceptions are those of docs/security.md, and each is named where it is made. */
#include "history_rules.h"

static void forget_what_was_made_up_for(World *world, size_t p)
{
    FOR_EACH(stranger, world->strangers, STRANGERS_MAX)
        if (stranger->mapping.pool == p)
            stranger->is_within_allowance = stranger->is_made_up_for = false;
}

/* Exception: pools are not private, so what did not fit the twin's may hold pages that are free there. A
 * stranger that came in by the allowance is excused only until the daemon's next pass. */
static bool something_was_let_in(const World *world, size_t p)
{
    FOR_EACH(stranger, world->strangers, STRANGERS_MAX)
        if (mapping_in(&stranger->mapping, p) && !stranger->on_twin.pages && !stranger->is_made_up_for)
            return true;
    EACH_SERVER(server)
        if (mapped_by(server, p) && !server->process.on_twin.pages)
            return true;
    return false;
}

static bool any_is_made_up_for(const World *world, size_t p)
{
    FOR_EACH(stranger, world->strangers, STRANGERS_MAX)
        if (mapping_in(&stranger->mapping, p) && !stranger->on_twin.pages && stranger->is_made_up_for)
            return true;
    return false;
}

/* Tries a start of that size on both hosts, and changes neither. */
static void judge_start(const World *world, const Server *server, Need need)
{
    SimulatedKernel twin = world->twin;
    Mapping mapping = server->process.on_twin;

    simulated_unmap(&twin, &mapping);
    uint64_t total = total_of(&twin, need.pool);
    if (!need.pages || something_was_let_in(world, need.pool) ||
        !simulated_map(&twin, need.pool, need.pages, &mapping))
        return;

    /* Exception: the memory that the pool takes is not there for the administrator's own overcommit. */
    bool is_on_demand = total_of(&twin, need.pool) > total || surplus_of(&twin, need.pool);
    bool starts = restarts_on(is_on_demand ? roomy_kernel(world) : world->kernel, server, need);
    if (any_is_made_up_for(world, need.pool))
        RULE("9: a start fails for a stranger that hugekeep's allowance let in", starts);
    else
        RULE("9: a start fails that succeeds without hugekeep", starts);
}

/* Its next start, and the largest that the twin has room for. */
static void judge_all_starts(const World *world)
{
    EACH_SERVER(server) {
        judge_start(world, server, server->state == CRASHED ? server->segment : server->need);
        EACH_POOL(p)
            if (server->state == STOPPED)
                judge_start(
                    world, server,
                    (Need){ p, size_sub(size_of(&world->twin, p), simulated_in_use(&world->twin.pools[p])) });
    }
}

void twin_map(World *world, Process *process, Need need, const Server *server)
{
    size_t p = need.pool;
    uint64_t left = MIN(allowance_of(world, p),
                        size_sub(world->kernel.pools[p].overcommit, surplus_of(&world->kernel, p)));

    if (server)
        judge_start(world, server, need);
    *process = (Process){ 0 };
    if (!need.pages)
        return;
    /* What the host turns away is kept off the twin too, or the two would soon have nothing in common. */
    if (!simulated_map(&world->kernel, p, need.pages, &process->mapping))
        return;
    simulated_map(&world->twin, p, need.pages, &process->on_twin);
    simulated_touch(&world->kernel, &process->mapping,
                    one_in(world, 2) ? need.pages : below(world, need.pages));

    /* The daemon sees only the sum of what strangers have mapped since its last pass. */
    process->is_within_allowance = !server && used_by_others(world, p) <= world->pools[p].others + left &&
                                   used_by_others(world, p) >= world->pools[p].others + need.pages &&
                                   !allocated_at_most(world, p) && !world->pools[p].is_unsure;
    if (!server && !process->is_within_allowance)
        forget_what_was_made_up_for(world, p);
    if (server ? need.pages > server->owned.in[p] : !process->is_within_allowance)
        share_rules_disturb(world, p);
}

void twin_unmap(World *world, Process *process, const Server *server)
{
    /* The kernel does not tell which stranger has gone. */
    if (!server && process->mapping.pages) {
        size_t p = process->mapping.pool;
        FOR_EACH(other, world->strangers, STRANGERS_MAX)
            if (other->is_within_allowance && !other->is_made_up_for)
                share_rules_disturb(world, p);
        forget_what_was_made_up_for(world, p);
    }
    simulated_unmap(&world->kernel, &process->mapping);
    simulated_unmap(&world->twin, &process->on_twin);
}

/* Exception: hugekeep cannot see a write that leaves a size which its own writes may have left. */
void twin_resize(World *world, size_t p, int node, uint64_t pages)
{
    Tracked *tracked = &world->pools[p];

    simulated_resize(&world->kernel, p, node, pages);
    uint64_t size = size_of(&world->kernel, p);
    bool is_unseen = size == tracked->left || world->was_killed;

    simulated_resize(&world->twin, p, ALL_NODES, is_unseen ? MIN(size, tracked->theirs_seen) : size);
    tracked->theirs_at_most = MAX(tracked->theirs_at_most, size);
    tracked->others_asked += tracked->others_let_in;
    forget_what_was_made_up_for(world, p);
    share_rules_disturb(world, p);
}

/* The same exception. */
void twin_set_overcommit(World *world, size_t p, uint64_t pages)
{
    bool may_be_ours =
        world->was_killed || (world->pools[p].allowed && pages == world->pools[p].left_overcommit);

    if (!may_be_ours && (!world->kernel.is_old || world->kernel.pools[p].page_bytes < GiB(1)))
        world->twin.pools[p].overcommit = world->kernel.pools[p].overcommit = pages;
}

void twin_rules_before_call(World *world)
{
    /* Exception: the administrator has asked for the pool to be trimmed. */
    if (world->turn.freedom == MAY_REVIEW_ALL && world->config.policy.adopt)
        EACH_POOL(p)
            simulated_resize(&world->twin, p, ALL_NODES, 0);
}

void twin_rules_after_call(World *world)
{
    const Turn *turn = &world->turn;
    bool makes_up = could_make_up(world) && turn->call != CALL_RELEASE;

    if (!is_urgent(turn))
        FOR_EACH(stranger, world->strangers, STRANGERS_MAX) {
            if (!stranger->is_made_up_for && !makes_up)
                stranger->is_within_allowance = false;
            /* What a reserve is there for needs no making up. */
            stranger->is_within_allowance &= !world->pools[stranger->mapping.pool].reserve_at_most;
            stranger->is_made_up_for = stranger->is_within_allowance;
        }
    judge_all_starts(world);
}
