/* One call of the real keeper in a simulated host, with every write to its kernel watched. */
#include "base/clock.h"
#include "config/config.h"
#include "history_rules.h"

/* A signal, or a write so slow that the deadline passes. */
static void stop_growth(World *world)
{
    world->turn.stopped = true;
    if (one_in(world, 2))
        world->stop = true;
    else
        world->kernel.now_usec += SECONDS(80);
}

/* The daemon's answer to a changed file does not wait for a growth. */
static void note_change_meanwhile(World *world)
{
    Turn growing = world->turn;
    bool was_calm = TAKE(world->is_calm, true);
    Keeper keeper = { &world->kernel.kernel, &world->store.store, .sources = (Source *[]){ NULL } };
    Intent intent = { &OCCASION_CHANGED, .is_daemon = true, .policy = world->config.policy };
    CLEANUP(report_free) Report report = { 0 };

    SAY("    a file changes meanwhile\n");
    world->turn.call = CALL_CHANGED;
    world->turn.raced = true;
    assert_int_equal(keeper_run(&keeper, intent, &report, &(Error){ 0 }), 0);
    growing.allowance_refused = world->turn.allowance_refused;
    growing.raced = true;
    world->turn = growing;
    world->is_calm = was_calm;
}

static bool opens_allowance(const SimulatedKernel *kernel, const char *path, const char *value)
{
    const SimulatedPool *written = &kernel->pools[kernel->default_pool];

    FOR_EACH(pool, kernel->pools, kernel->pool_count)
        if (text_equal(path, kernel_overcommit_path(pool->page_bytes).text))
            written = pool;
    return strtoull(value, NULL, 10) > written->overcommit;
}

int watched_write(Kernel *kernel, const char *path, const char *value)
{
    World *world = (World *)kernel;
    Turn *turn = &world->turn;
    bool is_resize = text_ends_with(path, "nr_hugepages");
    bool is_allowance = text_ends_with(path, "nr_overcommit_hugepages");
    uint64_t default_bytes = world->kernel.pools[world->kernel.default_pool].page_bytes;
    char now[32];

    assert_true(turn->holds[is_urgent(turn) ? LOCK_ACCOUNT : LOCK_POOLS]);
    if (turn->killed)
        return -EIO;
    if ((is_resize || is_allowance) && !world->is_calm && one_in(world, 25)) {
        turn->raced = true;
        world->race(world);
    }
    if (is_resize && !turn->holds[LOCK_ACCOUNT] && world->daemon_runs && !world->is_calm && one_in(world, 25))
        note_change_meanwhile(world);
    if (turn->killed)
        return -EIO;

    SimulatedKernel before = world->kernel;
    int r = world->write(kernel, path, value);
    SAY("    %s < %s: %d\n", path, value, r);
    turn->writes++;
    /* The default pool has a second way in, through /proc. */
    bool is_refused = r < 0 && !(r == -EROFS && strstr(path, PATH("-%" PRIu64 "kB/", default_bytes >> 10)) &&
                                 !strstr(path, "/node/"));
    bool opens = is_allowance && opens_allowance(&before, path, value);
    turn->refused |= is_refused && !opens;
    turn->allowance_refused |= is_refused && opens;
    if (is_resize && kernel->read(kernel, path, now, sizeof now) == 0)
        turn->fell_short |= strtoull(now, NULL, 10) < strtoull(value, NULL, 10);
    EACH_POOL(p)
        world->pools[p].allowed = MAX(world->pools[p].allowed, allowance_of(world, p));
    write_rules_after_write(world, &before, path, value);
    allowance_rules_after_write(world, &before);

    if (!world->is_calm && one_in(world, 50))
        stop_growth(world);
    turn->killed = !world->is_calm && one_in(world, 25);
    return r;
}

static Freedom freedom_of(const World *world, Call call, bool booting)
{
    const Policy *policy = &world->config.policy;
    bool withdraws = !world->daemon_runs || !policy->follow || policy->on_demand == ON_DEMAND_NEVER;
    /* A keeper that was killed may have been about to open one. */
    bool may_have_allowed = has_allowed(world) || world->was_killed;
    Freedom without_growth = withdraws && may_have_allowed ? MAY_KEEP_SURPLUS : MAY_NOT_GROW;

    if (call == CALL_RESERVE || call == CALL_ALLOCATE || call == CALL_BORROW)
        return MAY_GROW;
    if (call == CALL_CHANGED || call == CALL_LOWERED)
        return MAY_NOT_GROW;
    if (call == CALL_RELEASE || call == CALL_RELEASE_ONE)
        return without_growth;
    if (call == CALL_START && !booting)
        return MAY_GROW_GENTLY;
    if (call != CALL_FOLLOW && call != CALL_STOP)
        return MAY_REVIEW_ALL;
    if (!policy->follow)
        return without_growth;
    return world->backing_off && call == CALL_FOLLOW ? MAY_KEEP_SURPLUS : MAY_GROW_GENTLY;
}

static void begin_turn(World *world, Call call, const Server *asked, Need allocation)
{
    bool booting = true;

    EACH_SERVER(server)
        booting &= !server->has_run;
    world->stop = false;
    if (call == CALL_START || call == CALL_STOP)
        world->daemon_runs = call == CALL_START;
    world->turn = (Turn){ call, freedom_of(world, call, booting), booting, asked, .allocation = allocation };
    if (call == CALL_RESERVE && one_in(world, 3))
        world->turn.bound_to = UINT64_C(1) << below(world, world->kernel.node_count);
    SAY("at %" PRIu64 " s, call %d with freedom %d, for %s or %" PRIu64
        " pages of pool %zu, bound to %" PRIx64 "\n",
        world->kernel.now_usec / SECONDS(1), call, world->turn.freedom, asked ? asked->name : "no cluster",
        allocation.pages, allocation.pool, world->turn.bound_to);
    world->turn.before = world->kernel;
}

static void read_lots(World *world, const Report *report)
{
    FOR_EACH_IN(cluster, report->clusters) {
        Lot *lot = &world->turn.lots[cluster->name[0] - 'a'];
        *lot = (Lot){ .need.pages = cluster->wants_pages ? cluster->pages.value : 0,
                      .covered = cluster->fits_after_apply,
                      .reason = cluster->reason.id };
        EACH_POOL(p)
            if (world->kernel.pools[p].page_bytes == cluster->page_bytes.value)
                lot->need.pool = p;
        SAY("    %s: needs %" PRIu64 " of pool %zu, covered %d, fits now %d; %s\n", cluster->name,
            lot->need.pages, lot->need.pool, lot->covered, cluster->next_start_fits,
            reason_text(&cluster->reason).text);
    }
}

static void say_outcome(const World *world)
{
    EACH_POOL(p)
        SAY("    pool %zu (%s): %" PRIu64 " kept, %" PRIu64 " in use, overcommit %" PRIu64
            "; on the twin %" PRIu64 ", %" PRIu64 " and %" PRIu64 "%s\n",
            p, SIZE(world->kernel.pools[p].page_bytes), size_of(&world->kernel, p), in_use(world, p),
            world->kernel.pools[p].overcommit, size_of(&world->twin, p),
            simulated_in_use(&world->twin.pools[p]), world->twin.pools[p].overcommit,
            world->turn.killed ? "; killed" : "");
}

static int call_keeper(World *world, Report *ret)
{
    static const Occasion *const occasions[] = {
        [CALL_APPLY] = &OCCASION_APPLY,      [CALL_START] = &OCCASION_START,
        [CALL_FOLLOW] = &OCCASION_FOLLOW,    [CALL_RESERVE] = &OCCASION_RESERVE,
        [CALL_ALLOCATE] = &OCCASION_RESERVE, [CALL_BORROW] = &OCCASION_BORROW,
        [CALL_RELEASE] = &OCCASION_RELEASE,  [CALL_RELEASE_ONE] = &OCCASION_RELEASE_ONE,
        [CALL_LOOK] = &OCCASION_LOOK,        [CALL_PLAN] = &OCCASION_PLAN,
        [CALL_CHANGED] = &OCCASION_CHANGED,  [CALL_LOWERED] = &OCCASION_LOWERED,
        [CALL_STOP] = &OCCASION_STOP,
    };
    const Need allocation = world->turn.allocation;
    const Turn *turn = &world->turn;
    SimulatedSource servers = simulated_source(world);
    AUTO_FREE Source *reserves = reserve_source(&world->config);
    Source *sources[] = { &servers.source, reserves, NULL };
    Keeper keeper = { &world->kernel.kernel, &world->store.store, sources, .stop = &world->stop };
    Request request = { .caller = { SERVER_UID, SERVER_UID, ++world->last_pid }, .nodes = turn->bound_to };
    Error error;

    if (turn->asked) {
        SET(request.cluster, turn->asked->name);
    } else {
        request.page_bytes = world->kernel.pools[allocation.pool].page_bytes;
        request.size_bytes = allocation.pages * request.page_bytes;
        request.accepts_fewer = turn->call == CALL_ALLOCATE && allocation.pages % 2;
    }
    Intent intent = { .occasion = occasions[turn->call],
                      .requests = &request,
                      .request_count = turn->asked || allocation.pages,
                      .is_daemon =
                          turn->call == CALL_STOP || (world->daemon_runs && turn->call != CALL_RELEASE_ONE),
                      .daemon_runs = world->daemon_runs,
                      .backing_off = world->backing_off && turn->call != CALL_STOP,
                      .policy = world->config.policy };
    return keeper_run(&keeper, intent, ret, &error);
}

/* An allocation ends within a minute, at the first call after that. */
static void note_requests(World *world, Server *asked)
{
    const Turn *turn = &world->turn;

    if (turn->call == CALL_ALLOCATE || turn->call == CALL_BORROW) {
        world->allocations[world->allocation_count].need = turn->allocation;
        world->allocations[world->allocation_count++].until_usec = world->kernel.now_usec + SECONDS(60);
    }
    if (turn->call == CALL_RESERVE) {
        asked->asked_usec = world->kernel.now_usec;
        share_rules_note_change(world, asked);
    }
    if (turn->call == CALL_RELEASE_ONE) {
        asked->is_known = false;
        asked->is_released = true;
    }
}

static void note_what_was_seen(World *world)
{
    const Turn *turn = &world->turn;
    size_t kept = 0;

    world->has_planned |= !is_urgent(turn) && turn->saves;
    world->was_killed = turn->killed || (world->was_killed && is_urgent(turn));
    EACH_POOL(p) {
        Tracked *tracked = &world->pools[p];
        tracked->left_overcommit = world->kernel.pools[p].overcommit;
        tracked->is_unsure |= turn->killed;
        if (is_urgent(turn))
            continue;
        tracked->left = size_of(&world->kernel, p);
        tracked->theirs_seen = size_of(&world->twin, p);
        if (!turn->killed)
            tracked->allowed = allowance_of(world, p);
    }
    if (is_urgent(turn) || !was_quiet(turn))
        return;
    EACH_SERVER(server) {
        if (server->state == RUNNING && !server->unreadable && !server->removed)
            server->seen_on = (Need){ server->process.mapping.pool, server->process.mapping.pages };
        server->is_as_seen = true;
        server->is_released &= turn->freedom != MAY_REVIEW_ALL;
    }
    for (size_t i = 0; i < world->allocation_count; i++)
        if (world->allocations[i].until_usec > turn->before.now_usec)
            world->allocations[kept++] = world->allocations[i];
    world->allocation_count = kept;
}

void play_call(World *world, Call call, Server *asked, Need allocation)
{
    CLEANUP(report_free) Report report = { 0 };
    bool only_looks = call == CALL_LOOK || call == CALL_PLAN;

    begin_turn(world, call, asked, allocation);
    if (!only_looks)
        twin_rules_before_call(world);
    int r = call_keeper(world, &report);
    assert_int_equal(r < 0, world->turn.killed);
    assert_false(world->turn.holds[LOCK_POOLS] || world->turn.holds[LOCK_ACCOUNT]);
    read_lots(world, &report);
    say_outcome(world);

    if (only_looks) {
        answer_rules_after_look(world, &report);
        return;
    }
    /* A daemon that stops with no allowance has nothing to do. */
    if (call == CALL_STOP && !world->turn.saves) {
        allowance_rules_after_call(world);
        return;
    }
    note_requests(world, asked);
    write_rules_after_call(world, &report);
    if (!is_urgent(&world->turn))
        share_rules_after_call(world, &report);
    twin_rules_after_call(world);
    allowance_rules_after_call(world);
    answer_rules_after_call(world, &report);
    note_what_was_seen(world);
}
