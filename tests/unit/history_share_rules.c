/* Who has pages once a call has ended: rules 1, 2, 5, 6, 7 and 12. Each cluster has two bounds, which follow
 * from what it was told: the pages that it can count on, and the most that may be set aside for it. */
#include "history_rules.h"

/* Something has taken or removed pages, and the keeper does not have to replace them unasked. */
void share_rules_disturb(World *world, size_t p)
{
    EACH_SERVER(server)
        server->owned.in[p] = 0;
}

/* It has started, stopped, asked or been changed. */
void share_rules_note_change(World *world, Server *server)
{
    server->quiet_since_usec = 0;
    if (!server->idle_since_usec)
        server->idle_since_usec = world->kernel.now_usec;
}

static bool may_return(const World *world, uint64_t since_usec)
{
    const Policy *policy = &world->config.policy;

    return policy->follow && since_usec && world->kernel.now_usec - since_usec >= policy->return_after_usec;
}

/* What it has mapped, or its next start needs. */
static uint64_t in_use_or_needed(const Server *server, size_t p)
{
    return MAX(mapped_by(server, p), server->removed ? 0 : pages_in(server->need, p));
}

static bool is_refused_by_limit(Lot lot)
{
    return lot.reason == REASON_MAX_MEMORY || lot.reason == REASON_KEEP_AVAILABLE ||
           lot.reason == REASON_COMMIT_LIMIT;
}

/* What a cluster can count on */

static bool is_outranked(const World *world, const Server *server)
{
    EACH_SERVER(other) {
        Need need = lot_of(world, other).need;
        /* The pages that it gave up for a growth that fell short may not be had again. */
        bool has_tried = lot_of(world, other).covered || !went_smoothly(&world->turn);
        bool lacks_pages =
            need.pages > other->owned.in[need.pool] || (need.pages && used_by_others(world, need.pool));
        if (other->priority > server->priority && has_tried && lacks_pages)
            return true;
    }
    return false;
}

/* A crashed server's grant comes before all else, also where it has to be made again. */
static bool yields_to_crashed(const World *world, const Server *server)
{
    EACH_SERVER(other)
        EACH_POOL(p)
            if (is_in_doubt(other) && other->at_most.in[p])
                return !lot_of(world, server).covered;
    return false;
}

static bool strangers_took_granted_pages(const World *world, size_t p)
{
    uint64_t pages = used_by_others(world, p);

    EACH_SERVER(server)
        pages += server->at_most.in[p];
    return used_by_others(world, p) && pages > size_of(&world->turn.before, p);
}

/* Of the pages that it could count on, those that this call had to leave it. */
static uint64_t still_owned(const World *world, const Server *server, size_t p)
{
    const Turn *turn = &world->turn;
    uint64_t owned = server->owned.in[p];
    bool is_over_limit =
        simulated_pools_bytes(&turn->before) > limit_bytes(world, world->config.policy.max_memory);

    if (turn->call == CALL_RELEASE || (turn->call == CALL_RELEASE_ONE && turn->asked == server))
        return 0;
    if (is_attended(turn) && serves_needs(turn)) {
        if ((turn->freedom == MAY_REVIEW_ALL && is_over_limit) || is_outranked(world, server) ||
            yields_to_crashed(world, server))
            return 0;
        /* Rule 12: if the pool no longer holds all grants, the cluster that has outgrown its own gives way.
         */
        uint64_t need = pages_in(lot_of(world, server).need, p);
        owned = need > owned && strangers_took_granted_pages(world, p) ? 0 : MIN(owned, need);
    }
    /* Rule 6: nothing goes back of a cluster that cannot be seen and is not known to be gone. */
    bool is_in_sight = server->removed ? server->is_deleted : !server->unreadable && !server->unsizable;
    if (may_return(world, server->idle_since_usec) &&
        (is_in_sight || !serves_needs(turn) || turn->call != CALL_FOLLOW))
        owned = MIN(owned, MIN(in_use_or_needed(server, p), pages_in(server->known, p)));
    return owned;
}

/* All at once, and with no overcommit to help. */
static bool all_restart(const World *world, const Pages *pages)
{
    SimulatedKernel kernel = bare_kernel(world);
    bool all_do = true;

    EACH_SERVER(server) {
        Mapping mapping = server->process.mapping;
        if (pages[server - world->servers].in[mapping.pool])
            simulated_unmap(&kernel, &mapping);
    }
    EACH_SERVER(server)
        EACH_POOL(p)
            all_do &= simulated_map(&kernel, p, pages[server - world->servers].in[p], &(Mapping){ 0 });
    return all_do;
}

static bool all_are_covered(const World *world, const Report *report)
{
    EACH_SERVER(server)
        if (lot_of(world, server).need.pages && !lot_of(world, server).covered)
            return false;
    FOR_EACH_IN(reserve, report->reserves)
        if (!reserve->granted)
            return false;
    return true;
}

/* A stranger has come in by the allowance, and this call could not make up for it. */
static bool is_still_owed(const World *world, size_t p)
{
    FOR_EACH(stranger, world->strangers, STRANGERS_MAX)
        if (mapping_in(&stranger->mapping, p) && stranger->is_within_allowance && !stranger->is_made_up_for)
            return !could_make_up(world);
    return false;
}

/* Where strangers have taken pages, a cluster can be told that it has some which one that cannot use them had
 * before. No page is counted on twice, so from then on that one has given way (rule 12). */
static void count_no_page_twice(World *world, const Pages *told)
{
    Pages owned[SERVERS_MAX] = { 0 };

    EACH_SERVER(server)
        owned[server - world->servers] = server->owned;
    if (all_restart(world, owned))
        return;
    EACH_SERVER(server)
        EACH_POOL(p)
            if (used_by_others(world, p))
                server->owned.in[p] = MIN(server->owned.in[p], told[server - world->servers].in[p]);
}

static void judge_owned(World *world, const Report *report)
{
    const Turn *turn = &world->turn;
    Pages owned[SERVERS_MAX] = { 0 }, told[SERVERS_MAX] = { 0 };

    EACH_SERVER(server) {
        Lot lot = lot_of(world, server);
        EACH_POOL(p)
            if (was_quiet(turn) && !is_still_owed(world, p))
                owned[server - world->servers].in[p] = still_owned(world, server, p);
        told[server - world->servers].in[lot.need.pool] = lot.covered ? lot.need.pages : 0;
    }
    if (was_quiet(turn)) {
        RULE("2: a cluster that was told it has its pages cannot start", all_restart(world, told));
        if (is_attended(turn))
            RULE("12: a cluster lost its pages to a request, with no higher priority in the way",
                 all_restart(world, owned));
        else
            RULE("7: a cluster lost its pages though no one had asked", all_restart(world, owned));
    }

    EACH_SERVER(server) {
        Lot lot = lot_of(world, server);
        size_t p = lot.need.pool;
        server->owned = owned[server - world->servers];
        /* What it has mapped beside a neighbour that goes without may be that neighbour's. */
        if (was_quiet(turn) && lot.covered &&
            (mapped_by(server, p) <= server->owned.in[p] || all_are_covered(world, report)))
            server->owned.in[p] = MAX(server->owned.in[p], lot.need.pages);
    }
    if (serves_needs(turn))
        count_no_page_twice(world, told);
}

/* The most that may be set aside */

static void update_at_most(World *world, Server *server)
{
    const Turn *turn = &world->turn;
    Lot lot = lot_of(world, server);
    bool is_cut = was_quiet(turn) && !is_in_doubt(server) && (is_plain(server) || server->removed);
    bool is_reviewed =
        turn->call == CALL_RELEASE || (turn->call == CALL_RELEASE_ONE && turn->asked == server) ||
        ((turn->freedom == MAY_REVIEW_ALL || turn->asked == server) && (lot.covered || !lot.need.pages));
    bool has_asked = server->asked_usec && world->kernel.now_usec < server->asked_usec + SECONDS(60);
    bool is_in_sight = server->removed ? server->is_deleted && server->state == STOPPED : true;

    if (server->removed && has_asked)
        is_reviewed = false;
    EACH_POOL(p) {
        uint64_t *at_most = &server->at_most.in[p];
        uint64_t served = MAX(mapped_by(server, p), pages_in(lot.need, p));
        if (!was_quiet(turn))
            served = MAX(served, MAX(pages_in(server->segment, p), pages_in(server->need, p)));
        if (!was_quiet(turn) && !is_plain(server))
            served = MAX(served, server->largest_served.in[p] + pages_in(server->known, p));
        *at_most = is_cut && is_reviewed ? served : MAX(*at_most, served);
        if (is_cut && is_in_sight && turn->call == CALL_FOLLOW && may_return(world, server->quiet_since_usec))
            *at_most = MIN(*at_most, in_use_or_needed(server, p));
    }

    bool starts_the_wait = was_quiet(turn) && turn->call == CALL_FOLLOW && !has_asked && !is_in_doubt(server);
    if (!was_quiet(turn) || !world->config.policy.follow ||
        world->config.policy.return_after_usec == RETURN_NEVER)
        server->quiet_since_usec = 0;
    else if (starts_the_wait && !server->quiet_since_usec)
        server->quiet_since_usec = world->kernel.now_usec;
}

static void update_others(World *world, const Report *report, size_t p)
{
    const Turn *turn = &world->turn;
    Tracked *tracked = &world->pools[p];
    uint64_t others = used_by_others(world, p);
    uint64_t reserve =
        world->config.reserve_count && world->reserve.page_bytes == world->kernel.pools[p].page_bytes
            ? world->reserve.size_bytes / world->reserve.page_bytes
            : 0;

    tracked->is_unsure |= turn->raced;
    tracked->on_top += MIN(size_sub(others, tracked->others), tracked->allowed) + allocated_at_most(world, p);
    tracked->on_top = tracked->is_unsure ? others : MIN(tracked->on_top, others);
    if (is_attended(turn) || !world->has_planned) {
        tracked->others_asked = others;
        tracked->others_let_in = 0;
    } else {
        tracked->others_let_in += MIN(size_sub(others, tracked->others), tracked->allowed);
        tracked->others_let_in = MIN(tracked->others_let_in, others);
        tracked->others_asked =
            MAX(tracked->others_asked + allocated_at_most(world, p), tracked->reserve_at_most);
        tracked->others_asked = MIN(tracked->others_asked, others);
    }
    tracked->others = others;
    if (is_attended(turn) && was_quiet(turn))
        tracked->is_unsure = false;
    tracked->reserve_at_most = MAX(tracked->reserve_at_most, reserve);
    if (was_quiet(turn) && turn->freedom == MAY_REVIEW_ALL &&
        (!report->reserves.count || report->reserves.items[0].granted))
        tracked->reserve_at_most = reserve;
    if (was_quiet(turn) && turn->call == CALL_RELEASE)
        tracked->reserve_at_most = 0;
}

static void judge_size(const World *world, size_t p)
{
    const Turn *turn = &world->turn;
    const Tracked *tracked = &world->pools[p];
    uint64_t size = size_of(&world->kernel, p), clusters = 0;
    uint64_t others = MIN(tracked->others_asked + tracked->others_let_in, tracked->others);
    /* Growth first makes all surplus pages permanent, and those stay while they are in use. */
    uint64_t kept_in_use = turn->fell_short || turn->stopped ? in_use(world, p) : size_of(&turn->before, p);

    EACH_SERVER(server)
        clusters += server->at_most.in[p];
    uint64_t at_most = clusters + MAX(others + allocated_at_most(world, p), tracked->reserve_at_most);
    /* A pool that is there may stay beside all that strangers have mapped. */
    at_most = MAX(at_most, MIN(size_of(&turn->before, p) + tracked->allowed,
                               clusters + tracked->others + allocated_at_most(world, p)));
    at_most = MAX(at_most, tracked->theirs_at_most + tracked->on_top + allocated_at_most(world, p));
    at_most = MAX(at_most, MIN(kept_in_use, in_use(world, p)));
    at_most = MAX(at_most, size_sub(in_use(world, p), world->twin.pools[p].overcommit));

    if (tracked->is_unsure || turn->call == CALL_BORROW)
        return;
    if (turn->freedom == MAY_REVIEW_ALL)
        RULE("2: apply left pages that serve no one", size <= at_most);
    else if (turn->call == CALL_RELEASE)
        RULE("5: release left more than is there without hugekeep, or is in use", size <= at_most);
    else
        RULE("7: pages stayed beyond return_after, or those that others took were replaced unasked",
             size <= at_most);
}

/* Who is served */

/* Where the sum of all needs is clearly within every limit, nobody may go without. */
static void judge_plenty(const World *world, const Report *report)
{
    const SimulatedKernel *before = &world->turn.before;
    uint64_t bytes = simulated_pools_bytes(before);

    EACH_POOL(p) {
        uint64_t pages = world->pools[p].reserve_at_most + allocated_at_most(world, p);
        EACH_SERVER(server)
            pages += server->at_most.in[p];
        bytes += pages * before->pools[p].page_bytes;
    }
    if (!is_within_limits(world, bytes))
        return;
    RULE("1: there was room for all, yet one went without", all_are_covered(world, report));
    FOR_EACH_IN(answer, report->answers)
        RULE("1: there was room for all, yet a request was refused",
             answer->fits || answer->code || answer->reason.id == REASON_NUMA_SHORT ||
                 (world->turn.asked && !lot_of(world, world->turn.asked).need.pages));
}

static void judge_order(const World *world)
{
    EACH_SERVER(first)
        EACH_SERVER(second) {
            Lot a = lot_of(world, first), b = lot_of(world, second);
            if (first->priority > second->priority && second->state == STOPPED && a.need.pages &&
                a.need.pool == b.need.pool && a.need.pages <= b.need.pages && !a.covered && is_plain(second))
                RULE("2: a larger cluster of lower priority was served first", !b.covered);
        }
}

static void judge_gentle_growth(const World *world, size_t p)
{
    const Tracked *tracked = &world->pools[p];
    uint64_t not_on_small_pages =
        tracked->reserve_at_most + allocated_at_most(world, p) + tracked->others_let_in;
    bool is_all_new = !tracked->is_unsure && !not_on_small_pages;

    EACH_SERVER(server) {
        if (server->state != RUNNING || server->process.mapping.pages || !is_plain(server))
            not_on_small_pages += server->at_most.in[p] + pages_in(lot_of(world, server).need, p);
        is_all_new &= !server->at_most.in[p] && !mapped_by(server, p);
    }
    if (!tracked->is_unsure && !used_by_others(world, p))
        RULE("7: the pool grew unasked for a cluster on small pages", not_on_small_pages > 0);
    EACH_POOL(other)
        is_all_new &= other == p || total_of(&world->kernel, other) <= total_of(&world->turn.before, other);
    if (is_all_new && !tracked->allowed && went_smoothly(&world->turn))
        RULE("7: unasked growth left less than a quarter of RAM",
             simulated_available_bytes(&world->kernel) +
                     surplus_of(&world->kernel, p) * world->kernel.pools[p].page_bytes >=
                 world->kernel.memory_bytes / 4);
}

static void judge_lot(const World *world, const Server *server)
{
    const Turn *turn = &world->turn;
    Lot lot = lot_of(world, server);
    const SimulatedPool *pool = &world->kernel.pools[lot.need.pool];

    if (server->is_known && !server->dormant && server->unsizable && turn->freedom == MAY_REVIEW_ALL)
        RULE("6: a cluster that cannot be sized lost its last size", lot.need.pages == server->known.pages);
    if (server->is_known && lot.need.pages)
        RULE("1: a cluster was planned with the wrong pages",
             lot.need.pages == server->known.pages && lot.need.pool == server->known.pool);
    if (lot.need.pages && !lot.covered)
        RULE("7: a cluster went without, and no reason was given", lot.reason != REASON_NONE);
    if (lot.reason == REASON_KERNEL_SHORT && is_attended(turn) && was_quiet(turn))
        RULE("growth gave up before it had tried everything",
             !pool->gain_by_compacting &&
                 (!pool->gain_by_dropping || world->config.policy.drop_caches != DROP_CACHES_ALWAYS));
    if (server->removed && server->has_stranger)
        RULE("10: a stranger's cluster was served in another's place", !lot.need.pages);
}

/* Rule 12 */

static bool is_unchanged(const World *world, const Server *server)
{
    Need need = lot_of(world, server).need;

    return need.pages && need.pages == server->served.pages && need.pool == server->served.pool;
}

static bool goes_without_unchanged(const World *world, const Server *server)
{
    return is_unchanged(world, server) && !lot_of(world, server).covered;
}

/* Without the growth of one neighbour, there would have been room for it. `had` is what each may have had. */
static void judge_neighbours(const World *world, const Server *loser, const Pages *had)
{
    Need lost = lot_of(world, loser).need;

    EACH_SERVER(grower) {
        Lot lot = lot_of(world, grower);
        size_t p = lot.need.pool;
        if (grower->priority > loser->priority || p != lost.pool ||
            lot.need.pages <= grower->largest_served.in[p])
            continue;
        /* Unasked, a grant is not taken away, also where it has become too small. */
        uint64_t gain =
            size_sub(lot.need.pages, MAX(had[grower - world->servers].in[p], mapped_by(grower, p)));
        uint64_t more_bytes = size_sub(lost.pages, gain) * world->kernel.pools[p].page_bytes;
        bool had_room =
            !more_bytes || (!world->pools[p].theirs_at_most && !world->pools[p].on_top &&
                            is_within_limits(world, simulated_pools_bytes(&world->kernel) + more_bytes));
        if (gain && had_room)
            RULE("12: a cluster that has not changed goes without, and a neighbour has grown", !lot.covered);
    }
}

/* A neighbour has mapped more than it was ever served. */
static bool has_taker(const World *world, const Server *loser)
{
    size_t p = loser->served.pool;
    bool any = false;

    EACH_SERVER(other) {
        if (other != loser && mapped_by(other, p) && other->priority > loser->priority)
            return false;
        any |= other != loser && is_plain(other) && mapped_by(other, p) > other->largest_served.in[p];
    }
    return any;
}

static void update_served(World *world, const Report *report)
{
    const Turn *turn = &world->turn;
    Server next[SERVERS_MAX];

    EACH_SERVER(server) {
        Lot lot = lot_of(world, server);
        size_t p = lot.need.pool;
        bool took = false;
        Server *updated = &next[server - world->servers];

        *updated = *server;
        EACH_SERVER(other)
            took |= goes_without_unchanged(world, other) && other->priority >= server->priority &&
                    mapped_by(server, p) > server->largest_served.in[p];
        if (lot.covered && (!took || !was_quiet(turn)))
            updated->largest_served.in[p] = MAX(server->largest_served.in[p], lot.need.pages);

        bool stays = goes_without_unchanged(world, server) &&
                     (!is_attended(turn) || !is_refused_by_limit(lot) || has_taker(world, server));
        bool is_served = lot.covered && (is_unchanged(world, server) || !mapped_by(server, p) ||
                                         all_are_covered(world, report));
        updated->served = was_quiet(turn) && (stays || is_served) ? lot.need : (Need){ 0 };
    }
    memcpy(world->servers, next, world->server_count * sizeof(Server));
}

void share_rules_after_call(World *world, const Report *report)
{
    const Turn *turn = &world->turn;
    Pages had[SERVERS_MAX];

    EACH_POOL(p)
        update_others(world, report, p);
    if (turn->freedom == MAY_GROW_GENTLY && was_quiet(turn))
        EACH_POOL(p)
            if (total_of(&world->kernel, p) > total_of(&turn->before, p))
                judge_gentle_growth(world, p);
    judge_owned(world, report);
    EACH_SERVER(server) {
        had[server - world->servers] = server->at_most;
        update_at_most(world, server);
    }
    if (was_quiet(turn))
        EACH_POOL(p)
            judge_size(world, p);

    if (!serves_needs(turn)) {
        EACH_SERVER(server)
            if (turn->call == CALL_RELEASE || turn->asked == server || server->removed)
                server->served = (Need){ 0 };
        return;
    }
    EACH_SERVER(server) {
        if (!turn->killed)
            judge_lot(world, server);
        if (went_smoothly(turn) && goes_without_unchanged(world, server) &&
            is_refused_by_limit(lot_of(world, server)))
            judge_neighbours(world, server, had);
    }
    if (turn->freedom == MAY_REVIEW_ALL && was_quiet(turn))
        judge_order(world);
    if (is_attended(turn) && went_smoothly(turn))
        judge_plenty(world, report);
    update_served(world, report);
}
