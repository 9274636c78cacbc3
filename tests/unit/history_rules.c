/* The rules of the pool, told from the simulated host's own facts and from the grants in the saved account.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "history.h"

#include <cmocka.h>

/* Each use counts itself, so that a rule which no history reaches is noticed. */
static unsigned tries[64];
#define RULE(words, holds) check(world, __COUNTER__, words, holds)
#define EACH_POOL(p) for (size_t p = 0; (p) < world->kernel.pool_count; (p)++)
#define EACH_SERVER(server) FOR_EACH(server, world->servers, world->server_count)

static void check(const World *world, unsigned number, const char *words, bool holds)
{
    tries[number]++;
    if (!holds)
        fail_msg("%s; to see it: HISTORY=%" PRIu64 " history_test", words, world->seed);
}

static size_t index_of(const World *world, const Server *server)
{
    return (size_t)(server - world->servers);
}

static uint64_t pages_in(Need need, size_t p)
{
    return need.pool == p ? need.pages : 0;
}

static uint64_t kept(const World *world, size_t p)
{
    return simulated_persistent(&world->kernel.pools[p]);
}

static uint64_t kept_before(const World *world, size_t p)
{
    return simulated_persistent(&world->turn.before.pools[p]);
}

static bool has_grown(const World *world, size_t p)
{
    return simulated_sum(&world->kernel.pools[p]).total > simulated_sum(&world->turn.before.pools[p]).total;
}

static uint64_t used_by_others(const World *world, size_t p)
{
    uint64_t pages = 0;
    FOR_EACH(mapping, world->neighbours, NEIGHBOURS_MAX)
        pages += mapping->pool == p ? mapping->pages : 0;
    return pages;
}

static uint64_t mapped_by(const Server *server, size_t p)
{
    return server->mapping.pool == p ? server->mapping.pages : 0;
}

/* With the segments of crashed servers, as far as the keeper can know of them. */
static uint64_t needed_by_running(const World *world, size_t p)
{
    uint64_t pages = 0;
    EACH_SERVER(server)
    pages += server->seen ? pages_in(server->segment, p) : mapped_by(server, p);
    return pages;
}

/* The keeper cannot tell such a server from one that has just crashed. */
static bool is_in_doubt(const Server *server)
{
    return server->state == CRASHED || (server->state == RUNNING && server->unreadable && !server->removed);
}

static bool any_is_in_doubt(const World *world)
{
    EACH_SERVER(server)
    if (is_in_doubt(server))
        return true;
    return false;
}

static int record_of(const State *state, size_t server)
{
    for (size_t i = 0; i < state->count; i++)
        if (state->records[i].kind == DEMAND_CLUSTER && state->records[i].name[0] == (char)('a' + server))
            return (int)i;
    return NO_RECORD;
}

static Pages grant_of(const World *world, const Server *server)
{
    int record = record_of(&world->account, index_of(world, server));
    return record == NO_RECORD ? (Pages){ 0 } : world->account.records[record].grant;
}

static uint64_t granted_to(const World *world, DemandKind kind, size_t p)
{
    uint64_t pages = 0;
    FOR_EACH(record, world->account.records, world->account.count)
        pages += record->kind == kind ? record->grant.in[p] : 0;
    return pages;
}

static uint64_t accounted_for(const World *world, size_t p, uint64_t others)
{
    return granted_to(world, DEMAND_CLUSTER, p) +
           MAX(others + granted_to(world, DEMAND_LOAN, p), granted_to(world, DEMAND_RESERVE, p));
}

static bool is_attended(const Turn *turn)
{
    return turn->mode == PLAN_FULL || turn->mode == PLAN_RESERVE;
}

static uint64_t limit_bytes(const World *world, Amount amount)
{
    return amount_bytes(amount, world->kernel.memory_bytes);
}

void rules_before_round(World *world)
{
    Turn *turn = &world->turn;

    turn->before = world->kernel;
    turn->was_whole = true;
    EACH_POOL(p)
    {
        uint64_t pages = kept(world, p), beyond_grants = 0;
        uint64_t *least = &world->theirs_at_least.in[p], *most = &world->theirs_at_most.in[p];
        bool was_raised = pages > world->left.in[p];
        *least = was_raised && !world->was_killed ? pages : MIN(*least, pages);
        *most = was_raised ? pages : MIN(*most, pages);
        if (turn->mode == PLAN_FULL && world->config.policy.adopt)
            *least = *most = 0;

        EACH_SERVER(server)
        {
            Pages *had = &turn->had[index_of(world, server)];
            *had = grant_of(world, server);
            beyond_grants += size_sub(mapped_by(server, p), had->in[p]);
        }
        turn->was_whole &= pages >= accounted_for(world, p, used_by_others(world, p)) + beyond_grants;
        turn->had_in_all.in[p] = accounted_for(world, p, 0);
        if (is_attended(turn) || !world->account.has_account)
            world->others_allowed_for.in[p] = used_by_others(world, p);
        else
            world->others_allowed_for.in[p] += granted_to(world, DEMAND_LOAN, p);
    }
}

/* Whether the round may take back some of what the server had. */
static bool is_reviewed(const World *world, const Server *server)
{
    const Turn *turn = &world->turn;

    if (is_in_doubt(server))
        return false;
    return turn->mode == PLAN_FULL || turn->call == CALL_RELEASE || turn->asked == server ||
           (turn->mode == PLAN_RESERVE && (server->dormant || server->removed || !server->is_known));
}

static void judge_lowering(const World *world, size_t p, uint64_t from)
{
    const Turn *turn = &world->turn;
    uint64_t pages = kept(world, p), promised = 0;

    RULE("5: pages that were there before us were removed", pages >= world->theirs_at_least.in[p]);
    if (turn->raced)
        return;
    RULE("3: the pool went below what is in use",
         pages >= MIN(from, simulated_in_use(&world->kernel.pools[p])));
    RULE("3: the pool went below the running servers' segments",
         pages >= MIN(from, needed_by_running(world, p)));
    EACH_SERVER(server)
    promised += is_reviewed(world, server) ? 0 : turn->had[index_of(world, server)].in[p];
    if (turn->was_whole && promised)
        RULE("7: a grant that was not under review lost its pages", pages >= promised);
}

static void judge_growth(const World *world, const SimulatedKernel *before, size_t p)
{
    const SimulatedKernel *kernel = &world->kernel;
    const Policy *policy = &world->config.policy;

    if (world->turn.raced)
        return;
    RULE("7: a pool grew while the keeper was to keep its hands off",
         world->turn.mode != PLAN_WATCH && world->turn.mode != PLAN_PROTECT);
    for (unsigned n = 0; n < kernel->node_count; n++)
        if (!nodes_have(policy->nodes, n))
            RULE("a pool grew outside `nodes`",
                 kernel->pools[p].nodes[n].total <= before->pools[p].nodes[n].total);
    RULE("4: growth went into keep_available",
         simulated_available_bytes(kernel) >= limit_bytes(world, policy->keep_available));
    /* A crashed server gets back what it had a moment ago. */
    if (any_is_in_doubt(world))
        return;
    RULE("4: the pools grew past max_memory",
         simulated_pools_bytes(kernel) <= limit_bytes(world, policy->max_memory));
    if (kernel->strict_overcommit)
        RULE("4: growth took CommitLimit below what is committed",
             simulated_commit_limit_bytes(kernel) >= kernel->used_bytes);
}

void rules_after_write(World *world, const SimulatedKernel *before, const char *path, const char *value)
{
    const Turn *turn = &world->turn;

    EACH_POOL(p)
    {
        uint64_t from = simulated_persistent(&before->pools[p]);
        if (kept(world, p) < from)
            judge_lowering(world, p, from);
        if (kept(world, p) > from)
            RULE("8: a pool was raised before the intent was saved",
                 world->account.has_account && kept(world, p) <= world->account.ledgers[p].ceiling);
        if (simulated_sum(&world->kernel.pools[p]).total > simulated_sum(&before->pools[p]).total)
            judge_growth(world, before, p);
        world->left.in[p] = kept(world, p);
    }
    for (Knob knob = 0; knob < KNOB_COUNT; knob++) {
        if (!text_equal(path, kernel_knob_path(knob)) || turn->call == CALL_RELEASE)
            continue;
        RULE("8: a setting was changed before the intent was saved",
             text_equal(world->account.knobs[knob].written.text, value));
        if (text_equal(world->kernel.knobs[knob].text, value))
            world->their_knobs[knob] = before->knobs[knob];
    }
    if (text_ends_with(path, "drop_caches") && !turn->raced)
        RULE("the page cache was dropped against `drop_caches`",
             world->config.drop_caches == DROP_CACHES_ALWAYS ||
                 (world->config.drop_caches == DROP_CACHES_STARTING &&
                  (turn->booting || (turn->call == CALL_RESERVE &&
                                     (turn->asked->state == STOPPED || is_in_doubt(turn->asked))))));
}

static Demand demand_of(const World *world, const Round *round, const Server *server)
{
    int record = record_of(&round->state, index_of(world, server));
    return record == NO_RECORD ? (Demand){ 0 } : round->plan.demands[record];
}

/* All at once, on a copy of the kernel, and with no overcommit to help. */
static void restart_the_covered(const World *world, const Round *round)
{
    SimulatedKernel kernel = world->kernel;
    Mapping mapping;

    EACH_POOL(p)
    kernel.pools[p].overcommit = 0;
    EACH_SERVER(server)
    {
        mapping = server->mapping;
        if (demand_of(world, round, server).covered)
            simulated_unmap(&kernel, &mapping);
    }
    EACH_SERVER(server)
    {
        Demand demand = demand_of(world, round, server);
        if (demand.covered)
            RULE("2: a cluster that was told it has its pages cannot start",
                 simulated_map(&kernel, demand.pool, demand.pages, &mapping));
    }
}

static void judge_grant(const World *world, const Round *round, const Server *server)
{
    const Turn *turn = &world->turn;
    Demand demand = demand_of(world, round, server);
    Pages grant = grant_of(world, server), had = turn->had[index_of(world, server)];
    bool is_wanted = server->is_known && !server->dormant && turn->mode == PLAN_FULL;

    if (is_wanted && server->unsizable)
        RULE("6: a cluster that cannot be sized lost its last size", demand.pages == server->known.pages);
    if (server->is_known && demand.pages)
        RULE("1: a cluster was planned with the wrong pages",
             demand.pages == server->known.pages && demand.pool == server->known.pool);
    if (demand.pages && !demand.covered)
        RULE("7: a cluster went without, and no reason was given", demand.shortfall != SHORT_NONE);

    EACH_POOL(p)
    {
        uint64_t need = pages_in((Need){ demand.pool, demand.pages }, p), mapped = mapped_by(server, p);
        RULE("2: a grant is neither the need, nor the last grant, nor what is mapped",
             grant.in[p] == MAX(need, mapped) || grant.in[p] == MAX(had.in[p], mapped) ||
                 grant.in[p] == mapped);
        if (turn->mode == PLAN_FULL && demand.covered && !is_in_doubt(server) && !turn->fell_short)
            RULE("1: apply granted more or less than the need", grant.in[p] == MAX(need, mapped));
        if (!is_reviewed(world, server) && !turn->raced && had.in[p])
            RULE("7: a grant shrank that was not under review", grant.in[p] >= had.in[p]);
        if (turn->mode == PLAN_FULL && !server->is_known && server->unsizable && !server->removed &&
            !server->dormant && !demand.pages && had.in[p] && turn->was_whole && !turn->raced &&
            simulated_pools_bytes(&turn->before) <= limit_bytes(world, world->config.policy.max_memory))
            RULE("6: a cluster of unknown size lost its grant", grant.in[p] >= had.in[p]);
    }
}

static void judge_order(const World *world, const Round *round)
{
    EACH_SERVER(first)
    EACH_SERVER(second)
    {
        Demand a = demand_of(world, round, first), b = demand_of(world, round, second);
        bool outranks = first->state == RUNNING || (!b.starting && first->priority > second->priority);
        if (outranks && second->state == STOPPED && !b.starting && !first->unreadable && a.pages &&
            a.pool == b.pool && a.pages <= b.pages && !a.covered)
            RULE("2: a larger cluster of lower rank was served first", !b.covered);
    }
}

/* Where the sum of all needs is clearly within every limit, nobody may go without. */
static void judge_plenty(const World *world, const Round *round)
{
    const SimulatedKernel *before = &world->turn.before;
    const Policy *policy = &world->config.policy;
    uint64_t bytes = simulated_pools_bytes(before);

    FOR_EACH(demand, round->plan.demands, round->plan.demand_count)
        EACH_POOL(p)
    bytes += MAX(demand->had.in[p], demand->pool == p ? demand->pages : 0) * before->pools[p].page_bytes;
    if (before->strict_overcommit || bytes > limit_bytes(world, policy->max_memory) ||
        bytes + before->used_bytes + limit_bytes(world, policy->keep_available) > before->memory_bytes)
        return;
    FOR_EACH(demand, round->plan.demands, round->plan.demand_count)
        if (demand->pages)
            RULE("1: there was room for all, yet one went without", demand->covered);
}

static void judge_short_growth(const World *world, const Round *round, const Demand *demand)
{
    const SimulatedPool *pool = &world->kernel.pools[demand->pool];
    bool others_want_more = false;

    RULE("growth gave up before the top of the ladder",
         !pool->gain_by_compacting &&
             (!pool->gain_by_dropping || world->config.drop_caches != DROP_CACHES_ALWAYS));
    FOR_EACH(other, round->plan.demands, round->plan.demand_count)
        others_want_more |= other != demand && other->pages > other->had.in[other->pool];
    if (!others_want_more && world->turn.was_whole &&
        simulated_pools_bytes(&world->turn.before) <= limit_bytes(world, world->config.policy.max_memory))
        RULE("2: failed growth cost a cluster the grant that it had",
             demand->held.in[demand->pool] >= demand->had.in[demand->pool]);
}

static void judge_gentle_growth(const World *world, size_t p)
{
    uint64_t for_others = granted_to(world, DEMAND_RESERVE, p) + granted_to(world, DEMAND_LOAN, p);

    EACH_SERVER(server)
    if (server->state != RUNNING || server->segment.pages || server->unreadable || server->removed)
        for_others += grant_of(world, server).in[p];
    RULE("7: the pool grew unattended for a cluster on small pages", for_others > 0);
    RULE("7: pages that others took were replaced unattended",
         kept(world, p) <= accounted_for(world, p, world->others_allowed_for.in[p]));
    if (world->turn.was_whole)
        RULE("7: unattended growth left less than a quarter of RAM",
             simulated_available_bytes(&world->kernel) >= world->kernel.memory_bytes / 4);
}

static void judge_pool(const World *world, size_t p)
{
    const Turn *turn = &world->turn;
    uint64_t theirs = world->theirs_at_most.in[p], mapped = 0, outside = 0;

    EACH_SERVER(server)
    mapped += mapped_by(server, p);
    if (turn->mode != PLAN_WATCH && mapped)
        RULE("3: a running server was left on surplus pages",
             kept(world, p) >= simulated_in_use(&world->kernel.pools[p]));
    RULE("2: pages that serve no one stayed",
         kept(world, p) <= MAX(theirs, accounted_for(world, p, used_by_others(world, p))));
    if (turn->call == CALL_RELEASE && !any_is_in_doubt(world) && !turn->raced)
        RULE("release left more than was there before, or is in use",
             kept(world, p) <= MAX(theirs, simulated_in_use(&world->kernel.pools[p])));
    if (turn->mode == PLAN_WATCH)
        RULE("7: a pool was raised with `follow = no`",
             turn->raced || kept(world, p) <= kept_before(world, p));
    if (turn->mode == PLAN_GENTLE && has_grown(world, p) && !turn->raced)
        judge_gentle_growth(world, p);

    for (unsigned n = 0; n < world->kernel.node_count; n++)
        outside += nodes_have(world->config.policy.nodes, n) ? 0 : world->kernel.pools[p].nodes[n].total;
    bool has_room = simulated_available_bytes(&world->kernel) > world->kernel.memory_bytes / 2 &&
                    simulated_pools_bytes(&world->kernel) + GiB(1) <
                        limit_bytes(world, world->config.policy.max_memory) &&
                    !world->kernel.strict_overcommit;
    if (turn->mode == PLAN_FULL && world->config.policy.nodes != NODES_ALL && has_room && !turn->fell_short &&
        !turn->raced && !simulated_in_use(&world->kernel.pools[p]) && kept_before(world, p))
        RULE("apply left unused pages of ours outside `nodes`", outside <= theirs);
}

static void judge_released_knobs(World *world)
{
    for (Knob knob = 0; knob < KNOB_COUNT; knob++) {
        const char *was = world->turn.before.knobs[knob].text;
        bool is_ours =
            world->their_knobs[knob].text[0] && text_equal(was, knob == KNOB_THP ? "madvise" : "104");
        if (is_ours && knob == KNOB_THP && world->kernel.sys_error)
            continue;
        KnobValue theirs = TAKE(world->their_knobs[knob], (KnobValue){ 0 });
        RULE("release did not put a setting back, or changed someone else's",
             text_equal(world->kernel.knobs[knob].text, is_ours ? theirs.text : was));
    }
}

void rules_after_round(World *world, const Round *round)
{
    const Turn *turn = &world->turn;

    world->was_killed = turn->killed;
    EACH_POOL(p)
    {
        world->left.in[p] = kept(world, p);
        /* What a killed keeper last saw of its neighbours is not known here. */
        if (turn->raced || turn->killed)
            world->others_allowed_for.in[p] = UINT32_MAX;
    }
    if (turn->killed)
        return;

    EACH_SERVER(server)
    judge_grant(world, round, server);
    if (turn->call == CALL_RELEASE)
        judge_released_knobs(world);
    if (turn->refused) {
        RULE("8: a write failed and was not reported", round->errors.count > 0);
        return;
    }
    EACH_POOL(p)
    judge_pool(world, p);
    FOR_EACH(demand, round->plan.demands, round->plan.demand_count)
        if (demand->shortfall == SHORT_KERNEL && !turn->raced && !any_is_in_doubt(world))
            judge_short_growth(world, round, demand);
    if (turn->mode != PLAN_WATCH)
        restart_the_covered(world, round);
    if (turn->mode == PLAN_FULL)
        judge_order(world, round);
    if (is_attended(turn) && !turn->fell_short && !turn->raced)
        judge_plenty(world, round);
}

void rules_after_second_apply(World *world)
{
    RULE("8: a second apply wrote something", world->turn.writes == 0);
}

void rules_were_all_tried(unsigned times)
{
    const unsigned count = __COUNTER__;

    for (unsigned number = 0; number < count; number++)
        if (tries[number] < times)
            fail_msg("RULE number %u, counting from 0, was tried only %u times", number, tries[number]);
}
