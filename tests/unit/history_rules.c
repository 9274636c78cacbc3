/* Rules 1 to 9, as they hold once a call has ended. */
#include "history_rules.h"

static bool has_grown(const World *world, size_t p)
{
    return simulated_sum(&world->kernel.pools[p]).total > simulated_sum(&world->turn.before.pools[p]).total;
}

/* All at once, on a copy of the kernel, and with no overcommit to help. */
static void restart_the_covered(const World *world)
{
    SimulatedKernel kernel = world->kernel;
    Mapping mapping;

    EACH_POOL(p)
        kernel.pools[p].overcommit = 0;
    EACH_SERVER(server) {
        mapping = server->mapping;
        if (lot_of(world, server).covered)
            simulated_unmap(&kernel, &mapping);
    }
    EACH_SERVER(server) {
        Lot lot = lot_of(world, server);
        if (lot.covered)
            RULE("2: a cluster that was told it has its pages cannot start",
                 simulated_map(&kernel, lot.need.pool, lot.need.pages, &mapping));
    }
}

/* The keeper looks at the servers again only when a pool's use has changed. Where one frees just as many
 * pages as another maps, it learns that at the next tick. */
static bool race_left_no_trace(const World *world)
{
    EACH_POOL(p)
        if (simulated_in_use(&world->kernel.pools[p]) != simulated_in_use(&world->turn.before.pools[p]))
            return false;
    return world->turn.raced;
}

static void judge_grant(const World *world, const Server *server)
{
    const Turn *turn = &world->turn;
    Lot lot = lot_of(world, server);
    Pages grant = grant_of(world, server), had = turn->had[index_of(world, server)];
    Pages promised = turn->promised[index_of(world, server)];
    bool is_wanted = server->is_known && !server->dormant && turn->freedom == MAY_REVIEW_ALL;

    if (is_wanted && server->unsizable)
        RULE("6: a cluster that cannot be sized lost its last size", lot.need.pages == server->known.pages);
    if (server->is_known && lot.need.pages)
        RULE("1: a cluster was planned with the wrong pages",
             lot.need.pages == server->known.pages && lot.need.pool == server->known.pool);
    if (lot.need.pages && !lot.covered)
        RULE("7: a cluster went without, and no reason was given", lot.reason != REASON_NONE);

    EACH_POOL(p) {
        uint64_t need = pages_in(lot.need, p), mapped = mapped_by(server, p);
        if (!race_left_no_trace(world))
            RULE(
                "2: a grant is neither the need, nor the last grant or its promised part, nor what is mapped",
                grant.in[p] == MAX(need, mapped) || grant.in[p] == MAX(had.in[p], mapped) ||
                    grant.in[p] == mapped ||
                    (had.in[p] > promised.in[p] && grant.in[p] == MAX(promised.in[p], mapped)) ||
                    (turn->overdrawn[index_of(world, server)] && grant.in[p] == promised.in[p]));
        if (turn->freedom == MAY_REVIEW_ALL && lot.covered && !is_in_doubt(server) && went_smoothly(turn))
            RULE("1: apply granted more or less than the need", grant.in[p] == MAX(need, mapped));
        if (!turn->raced && safe_pages(world, server, p))
            RULE("7: a grant shrank that was not under review", grant.in[p] >= safe_pages(world, server, p));
        if (turn->freedom == MAY_REVIEW_ALL && !server->is_known && server->unsizable && !server->removed &&
            !server->dormant && !lot.need.pages && lot.reason != REASON_HUGE_PAGES_OFF && had.in[p] &&
            turn->was_whole && !turn->raced &&
            simulated_pools_bytes(&turn->before) <= limit_bytes(world, world->config.policy.max_memory))
            RULE("6: a cluster of unknown size lost its grant", grant.in[p] >= had.in[p]);
    }
}

static bool is_starting(const World *world, const Server *server)
{
    return record_of(world, server)->until_usec > world->kernel.now_usec;
}

/* Rule 12: a promise is served ahead of a running cluster, and a higher priority ahead of that promise. */
static bool gets_ahead_with_promise(const World *world, const Server *first, const Server *second)
{
    EACH_SERVER(third)
        if (third != first && third->priority >= first->priority && second->priority > third->priority &&
            !pages_are_none(&world->turn.promised[index_of(world, third)]))
            return true;
    return false;
}

static void judge_order(const World *world)
{
    EACH_SERVER(first)
        EACH_SERVER(second) {
            Lot a = lot_of(world, first), b = lot_of(world, second);
            bool is_promised = !pages_are_none(&world->turn.promised[index_of(world, second)]);
            bool outranks =
                first->priority > second->priority ||
                (first->state == RUNNING && !is_promised && !gets_ahead_with_promise(world, first, second));
            if (outranks && second->state == STOPPED && !is_starting(world, second) && !first->unreadable &&
                a.need.pages && a.need.pool == b.need.pool && a.need.pages <= b.need.pages && !a.covered)
                RULE("2: a larger cluster of lower rank was served first", !b.covered);
        }
}

/* Where the sum of all needs is clearly within every limit, nobody may go without. */
static void judge_plenty(const World *world, const Report *report)
{
    const SimulatedKernel *before = &world->turn.before;
    const Policy *policy = &world->config.policy;
    uint64_t bytes = simulated_pools_bytes(before);

    FOR_EACH_IN(reserve, report->reserves)
        bytes += reserve->size_bytes;
    FOR_EACH_IN(answer, report->answers)
        bytes += world->turn.asked ? 0 : answer->pages.value * answer->page_bytes.value;
    EACH_POOL(p) {
        uint64_t pages = accounted_for(world, p, 0);
        EACH_SERVER(server)
            pages += lot_of(world, server).covered ? 0 : pages_in(lot_of(world, server).need, p);
        bytes += pages * before->pools[p].page_bytes;
    }
    if (before->strict_overcommit || bytes > limit_bytes(world, policy->max_memory) ||
        bytes + before->used_bytes + limit_bytes(world, policy->keep_available) > before->memory_bytes)
        return;
    EACH_SERVER(server)
        if (lot_of(world, server).need.pages)
            RULE("1: there was room for all, yet one went without", lot_of(world, server).covered);
    FOR_EACH_IN(reserve, report->reserves)
        RULE("1: there was room for all, yet a reserve went without", reserve->granted);
    FOR_EACH_IN(answer, report->answers)
        if (!world->turn.asked)
            RULE("1: there was room for all, yet an allocation was refused", answer->fits || answer->code);
}

static void judge_short_growth(const World *world, const Server *server)
{
    const Turn *turn = &world->turn;
    size_t p = lot_of(world, server).need.pool;
    const SimulatedPool *pool = &world->kernel.pools[p];
    bool others_want_more = turn->call == CALL_ALLOCATE || world->config.reserve_count;

    RULE("growth gave up before it had tried everything",
         !pool->gain_by_compacting &&
             (!pool->gain_by_dropping || world->config.policy.drop_caches != DROP_CACHES_ALWAYS));
    EACH_SERVER(other) {
        Need need = lot_of(world, other).need;
        others_want_more |= other != server && need.pages > turn->had[index_of(world, other)].in[need.pool];
    }
    if (!others_want_more && turn->was_whole && !turn->overdrawn[index_of(world, server)] &&
        simulated_pools_bytes(&turn->before) <= limit_bytes(world, world->config.policy.max_memory))
        RULE("2: failed growth cost a cluster the grant that it had",
             grant_of(world, server).in[p] >= turn->had[index_of(world, server)].in[p]);
}

static void judge_gentle_growth(const World *world, size_t p)
{
    uint64_t for_others = granted_to(world, CONSUMER_RESERVE, p) + granted_to(world, CONSUMER_ALLOCATION, p);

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
    const SimulatedPool *pool = &world->kernel.pools[p];
    bool has_allowance = turn->had_allowance[p] || pool->overcommit > world->their_overcommit.in[p];
    bool can_be_made_again =
        has_allowance && !is_attended(turn) && kept(world, p) + pool->overcommit >= simulated_in_use(pool);
    if (turn->freedom != MAY_NOT_GROW && mapped)
        RULE("3: a running server was left on surplus pages",
             kept(world, p) >= (can_be_made_again ? mapped : simulated_in_use(pool)));
    RULE("2: pages that serve no one stayed",
         kept(world, p) <= MAX(theirs, accounted_for(world, p, used_by_others(world, p))));
    if (turn->call == CALL_RELEASE && !any_is_in_doubt(world) && !turn->raced)
        RULE("release left more than was there before, or is in use",
             kept(world, p) <= MAX(theirs, simulated_in_use(&world->kernel.pools[p])));
    if (turn->freedom == MAY_NOT_GROW)
        RULE("7: a pool was raised with `follow = no`",
             turn->raced || kept(world, p) <= kept_before(world, p));
    if (turn->freedom == MAY_GROW_GENTLY && has_grown(world, p) && !turn->raced)
        judge_gentle_growth(world, p);

    for (unsigned n = 0; n < world->kernel.node_count; n++)
        outside += nodes_have(world->config.policy.nodes, n) ? 0 : world->kernel.pools[p].nodes[n].total;
    bool has_room = simulated_available_bytes(&world->kernel) > world->kernel.memory_bytes / 2 &&
                    simulated_pools_bytes(&world->kernel) + GiB(1) <
                        limit_bytes(world, world->config.policy.max_memory) &&
                    !world->kernel.strict_overcommit;
    if (turn->freedom == MAY_REVIEW_ALL && world->config.policy.nodes != NODES_ALL && has_room &&
        went_smoothly(turn) && !simulated_in_use(&world->kernel.pools[p]) && kept_before(world, p))
        RULE("apply left unused pages of ours outside `nodes`", outside <= theirs);
}

static void judge_knobs(World *world)
{
    static const char *const ours[] = {
        [KNOB_THP] = "madvise", [KNOB_SHM_GROUP] = "104", [KNOB_THP_SHMEM] = "advise"
    };

    for (Knob knob = 0; knob < KNOB_COUNT; knob++) {
        if (!gives_knob_back(world, knob))
            continue;
        const char *was = world->turn.before.knobs[knob].text;
        bool is_ours = world->their_knobs[knob].text[0] && text_equal(was, ours[knob]);
        if (is_ours && knob != KNOB_SHM_GROUP && world->kernel.sys_error)
            continue;
        KnobValue theirs = TAKE(world->their_knobs[knob], (KnobValue){ 0 });
        RULE("release or `keep` did not put a setting back, or changed someone else's",
             text_equal(world->kernel.knobs[knob].text, is_ours ? theirs.text : was));
    }
}

void rules_after_call(World *world, const Report *report)
{
    const Turn *turn = &world->turn;

    world->was_killed = turn->killed;
    EACH_POOL(p) {
        world->left.in[p] = kept(world, p);
        /* What a killed keeper last saw of its neighbours is not known here. */
        if (turn->raced || turn->killed)
            world->others_allowed_for.in[p] = UINT32_MAX;
    }
    if (turn->killed)
        return;

    EACH_SERVER(server)
        judge_grant(world, server);
    judge_knobs(world);
    if (turn->refused) {
        RULE("8: a write failed and was not reported", report->errors.count > 0);
        return;
    }
    EACH_POOL(p)
        judge_pool(world, p);
    EACH_SERVER(server)
        if (lot_of(world, server).reason == REASON_KERNEL_SHORT && is_attended(turn) && !turn->raced &&
            !any_is_in_doubt(world))
            judge_short_growth(world, server);
    if (turn->freedom != MAY_NOT_GROW && !race_left_no_trace(world))
        restart_the_covered(world);
    if (turn->freedom == MAY_REVIEW_ALL && !turn->raced)
        judge_order(world);
    if (is_attended(turn) && went_smoothly(turn))
        judge_plenty(world, report);
}

void rules_after_second_apply(const World *world)
{
    RULE("8: a second apply wrote something", world->turn.writes == 0);
}

void rules_were_all_tried(unsigned times)
{
    extern Rule first[] __asm__("__start_rules"), end[] __asm__("__stop_rules");

    for (const Rule *rule = first; rule < end; rule++)
        if (rule->tries < times)
            fail_msg("only %" PRIu64 " tries of: %s", rule->tries, rule->words);
}
