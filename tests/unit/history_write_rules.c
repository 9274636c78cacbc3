/* The rules that hold at each write to the kernel, wherever the keeper is killed, and those for its settings.
 */
#include "history_rules.h"

/* With the segments of crashed servers, as far as the keeper has seen them. */
static uint64_t needed_by_running(const World *world, size_t p)
{
    uint64_t pages = 0;

    EACH_SERVER(server)
        pages += server->state == CRASHED ? pages_in(server->seen_on, p) : mapped_by(server, p);
    return pages;
}

static void judge_lowering(const World *world, size_t p, uint64_t from)
{
    uint64_t size = size_of(&world->kernel, p);

    RULE("5: pages that are there without hugekeep were removed", size >= size_of(&world->twin, p));
    if (world->turn.raced)
        return;
    RULE("3: the pool went below what is in use", size >= MIN(from, in_use(world, p)));
    /* Borrowed pages that fall short go back, whatever a crashed server lacks. */
    if (world->turn.call == CALL_BORROW)
        from = MIN(from, size_of(&world->turn.before, p));
    RULE("3: the pool went below the running servers' segments",
         size >= MIN(from, needed_by_running(world, p)));
}

/* A surplus page can be free, where a pool was lowered on one node. It goes with the next that is freed. */
static uint64_t lasting_bytes(const World *world)
{
    uint64_t bytes = 0;

    EACH_POOL(p)
        bytes += MAX(size_of(&world->kernel, p), in_use(world, p)) * world->kernel.pools[p].page_bytes;
    return bytes;
}

static void judge_growth(const World *world, const SimulatedKernel *before, size_t p)
{
    const SimulatedKernel *kernel = &world->kernel;
    const Policy *policy = &world->config.policy;
    const Turn *turn = &world->turn;
    const Tracked *tracked = &world->pools[p];
    uint64_t size = size_of(kernel, p), size_before = size_of(&turn->before, p);

    if (turn->raced)
        return;
    RULE("7: a pool grew while the keeper was to keep its hands off", turn->freedom != MAY_NOT_GROW);
    if (turn->freedom == MAY_KEEP_SURPLUS && !tracked->is_unsure)
        RULE("7: a pool grew by more than others had gained, while the keeper was to keep only that",
             size <= MAX(total_of(&turn->before, p), size_before + tracked->allowed));
    for (unsigned n = 0; n < kernel->node_count; n++)
        if (!nodes_have(policy->nodes, n))
            RULE("a pool grew outside `nodes`",
                 kernel->pools[p].nodes[n].total <= before->pools[p].nodes[n].total);
    RULE("4: growth went into keep_available",
         simulated_available_bytes(kernel) >= limit_bytes(world, policy->keep_available));

    /* A pool gets its memory back if another could not use that. */
    uint64_t bytes = size_sub(lasting_bytes(world), crashed_servers_bytes(world));
    if (bytes <= simulated_pools_bytes(&turn->before))
        return;
    RULE("4: the pools grew past max_memory", bytes <= limit_bytes(world, policy->max_memory));
    /* What an allowance has let in was within the limit when that was opened. */
    if (kernel->strict_overcommit && !has_allowed(world))
        RULE("4: growth took CommitLimit below what is committed",
             size_sub(kernel->memory_bytes, bytes) * SIMULATED_COMMIT_PERCENT / 100 >= kernel->used_bytes);
}

static bool gives_knob_back(const World *world, Knob knob)
{
    const Turn *turn = &world->turn;
    bool sets_knobs =
        serves_needs(turn) && turn->freedom != MAY_KEEP_SURPLUS && turn->freedom != MAY_NOT_GROW;
    bool is_kept = (knob != KNOB_SHM_GROUP && text_equal(world->config.policy.thp, "keep")) ||
                   (knob == KNOB_THP_SHMEM && !world->config.policy.advises_shmem);

    return turn->call == CALL_RELEASE || (sets_knobs && is_kept);
}

static bool may_drop_caches(const World *world)
{
    const Turn *turn = &world->turn;

    if (world->config.policy.drop_caches != DROP_CACHES_STARTING)
        return world->config.policy.drop_caches == DROP_CACHES_ALWAYS;
    if (turn->call == CALL_RESERVE)
        return turn->asked->state == STOPPED || is_in_doubt(turn->asked);
    return turn->booting && turn->freedom == MAY_REVIEW_ALL;
}

/* Counts how often a pool's size changes direction. `apply` moves pages between NUMA nodes by raising one
 * node and then lowering another, and those two writes cancel out. */
static void count_turns(Turn *turn, size_t p, int direction, const char *path)
{
    Course *course = &turn->courses[p];
    const char *in_path = strstr(path, "/node/node");
    NodeSet node = in_path ? UINT64_C(1) << strtoul(in_path + strlen("/node/node"), NULL, 10) : 0;
    bool ends_move = direction < 0 && turn->freedom == MAY_REVIEW_ALL && node && course->raised_node &&
                     node != course->raised_node;
    bool is_turn = course->direction == -direction;

    if (ends_move)
        course->turns -= course->has_turned_up;
    else
        course->turns += is_turn;
    course->has_turned_up = direction > 0 && (is_turn || course->has_turned_up);
    course->raised_node = direction > 0 ? node : 0;
    course->direction = direction;
}

void write_rules_after_write(World *world, const SimulatedKernel *before, const char *path, const char *value)
{
    Turn *turn = &world->turn;

    EACH_POOL(p) {
        uint64_t from = size_of(before, p), to = size_of(&world->kernel, p);
        int direction = (to > from) - (to < from);
        if (direction < 0)
            judge_lowering(world, p, from);
        if (total_of(&world->kernel, p) > total_of(before, p))
            judge_growth(world, before, p);
        if (direction)
            count_turns(turn, p, direction, path);
    }
    for (Knob knob = 0; knob < KNOB_COUNT; knob++) {
        if (!text_equal(path, kernel_knob_path(knob)) || gives_knob_back(world, knob))
            continue;
        if (knob == KNOB_THP_SHMEM)
            RULE("someone's mode for shared memory was replaced",
                 text_equal(before->knobs[knob].text, "never"));
        if (text_equal(world->kernel.knobs[knob].text, value))
            world->their_knobs[knob] = before->knobs[knob];
    }
    if (text_ends_with(path, "drop_caches") && !turn->raced)
        RULE("the page cache was dropped against `drop_caches`", may_drop_caches(world));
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

static void judge_nodes(const World *world, size_t p)
{
    const SimulatedKernel *kernel = &world->kernel;
    uint64_t outside = 0;

    for (unsigned n = 0; n < kernel->node_count; n++)
        outside += nodes_have(world->config.policy.nodes, n) ? 0 : kernel->pools[p].nodes[n].total;
    bool has_room = simulated_available_bytes(kernel) > kernel->memory_bytes / 2 &&
                    is_within_limits(world, simulated_pools_bytes(kernel) + GiB(1));
    if (has_room && !in_use(world, p) && size_of(&world->turn.before, p) && !surplus_of(kernel, p))
        RULE("apply left unused pages of ours outside `nodes`", outside <= world->pools[p].theirs_at_most);
}

void write_rules_after_call(World *world, const Report *report)
{
    const Turn *turn = &world->turn;
    bool may_move = turn->freedom == MAY_REVIEW_ALL && world->config.policy.nodes != NODES_ALL;

    if (turn->killed)
        return;
    judge_knobs(world);
    if (turn->refused)
        RULE("8: a write failed and was not reported", report->errors.count > 0);
    EACH_POOL(p) {
        if (is_urgent(turn) || turn->freedom == MAY_NOT_GROW)
            RULE("7: a pool was raised by a call that may not",
                 turn->raced || size_of(&world->kernel, p) <= size_of(&turn->before, p));
        if (may_move && went_smoothly(turn))
            judge_nodes(world, p);
        if (!was_quiet(turn))
            continue;
        if (went_smoothly(turn) && !turn->allowance_refused)
            RULE("8: a pool was written back and forth", turn->courses[p].turns == 0);
        else
            RULE("8: a pool was written back and forth more than short growths explain",
                 turn->courses[p].turns <= world->kernel.pool_count);
    }
}
