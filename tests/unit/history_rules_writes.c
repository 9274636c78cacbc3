/* The rules that hold at each write to the kernel, wherever the keeper is killed. */
#include "history_rules.h"

/* With the segments of crashed servers, as far as the keeper can know of them. */
static uint64_t needed_by_running(const World *world, size_t p)
{
    uint64_t pages = 0;
    EACH_SERVER(server)
        pages += server->seen ? pages_in(server->segment, p) : mapped_by(server, p);
    return pages;
}

void rules_before_call(World *world)
{
    Turn *turn = &world->turn;

    turn->was_whole = true;
    EACH_SERVER(server) {
        turn->promised[index_of(world, server)] = record_of(world, server)->promised;
        turn->overdrawn[index_of(world, server)] = record_of(world, server)->overdrawn;
    }
    if (turn->call == CALL_LOOK || turn->call == CALL_PLAN)
        return;
    EACH_POOL(p) {
        uint64_t pages = kept(world, p), beyond_grants = 0;
        uint64_t *least = &world->theirs_at_least.in[p], *most = &world->theirs_at_most.in[p];
        bool was_raised = pages > world->left.in[p];
        *least = was_raised && !world->was_killed ? pages : MIN(*least, pages);
        *most = was_raised ? pages : MIN(*most, pages);
        if (turn->freedom == MAY_REVIEW_ALL && world->config.policy.adopt)
            *least = *most = 0;

        EACH_SERVER(server) {
            Pages *had = &turn->had[index_of(world, server)];
            *had = grant_of(world, server);
            beyond_grants += size_sub(mapped_by(server, p), had->in[p]);
        }
        turn->was_whole &= pages >= accounted_for(world, p, used_by_others(world, p)) + beyond_grants;
        if (is_attended(turn) || !world->account.has_account)
            world->others_allowed_for.in[p] = used_by_others(world, p);
        else
            world->others_allowed_for.in[p] += granted_to(world, CONSUMER_ALLOCATION, p);
    }
}

static void judge_lowering(const World *world, size_t p, uint64_t from)
{
    const Turn *turn = &world->turn;
    uint64_t pages = kept(world, p), promised = 0;

    RULE("5: pages that were there before us were removed", pages >= world->theirs_at_least.in[p]);
    if (turn->raced)
        return;
    /* A stranger's pages that a failed growth made permanent become surplus again. */
    uint64_t found = turn->had_allowance[p] && !is_attended(turn) ? MIN(from, kept_before(world, p)) : from;
    RULE("3: the pool went below what is in use",
         pages >= MIN(found, simulated_in_use(&world->kernel.pools[p])));
    RULE("3: the pool went below the running servers' segments",
         pages >= MIN(from, needed_by_running(world, p)));
    EACH_SERVER(server)
        promised += safe_pages(world, server, p);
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
         world->turn.freedom != MAY_NOT_GROW && world->turn.freedom != MAY_KEEP_SURPLUS);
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

    EACH_POOL(p) {
        uint64_t from = simulated_persistent(&before->pools[p]);
        if (kept(world, p) < from)
            judge_lowering(world, p, from);
        if (kept(world, p) > from)
            RULE("8: a pool was raised before the intent was saved",
                 world->account.has_account && kept(world, p) <= world->account.ledgers[p].ceiling);
        if (simulated_sum(&world->kernel.pools[p]).total > simulated_sum(&before->pools[p]).total)
            judge_growth(world, before, p);
        if (turn->call != CALL_CHANGED && turn->call != CALL_LOWERED)
            world->left.in[p] = kept(world, p);
    }
    for (Knob knob = 0; knob < KNOB_COUNT; knob++) {
        if (!text_equal(path, kernel_knob_path(knob)) || gives_knob_back(world, knob))
            continue;
        RULE("8: a setting was changed before the intent was saved",
             text_equal(world->account.knobs[knob].written.text, value));
        if (knob == KNOB_THP_SHMEM)
            RULE("someone's mode for shared memory was replaced",
                 text_equal(before->knobs[knob].text, "never"));
        if (text_equal(world->kernel.knobs[knob].text, value))
            world->their_knobs[knob] = before->knobs[knob];
    }
    if (text_ends_with(path, "drop_caches") && !turn->raced)
        RULE("the page cache was dropped against `drop_caches`",
             world->config.policy.drop_caches == DROP_CACHES_ALWAYS ||
                 (world->config.policy.drop_caches == DROP_CACHES_STARTING &&
                  ((turn->booting && turn->freedom == MAY_REVIEW_ALL) ||
                   (turn->call == CALL_RESERVE &&
                    (turn->asked->state == STOPPED || is_in_doubt(turn->asked))))));
}
