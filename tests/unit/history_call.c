/* One call of the real keeper in a simulated host, with every write to its kernel watched. */
#include "base/clock.h"
#include "history.h"
#include "sources/reserve/reserve.h"

/* A signal, or a write so slow that the deadline passes. */
static void stop_growth(World *world)
{
    world->turn.stopped = true;
    if (one_in(world, 2))
        world->stop = true;
    else
        world->kernel.now_usec += SECONDS(80);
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

    assert_true(turn->is_locked);
    if (turn->killed)
        return -EIO;
    if ((is_resize || is_allowance) && !world->is_calm && one_in(world, 25)) {
        turn->raced = true;
        world->race(world);
    }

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
    rules_after_write(world, &before, path, value);
    allowance_rules_after_write(world, &before);

    if (!world->is_calm && one_in(world, 50))
        stop_growth(world);
    turn->killed = !world->is_calm && one_in(world, 25);
    return r;
}

static Freedom freedom_of(const World *world, Call call, bool booting)
{
    const Policy *policy = &world->config.policy;
    bool withdraws = call != CALL_RELEASE_ONE || !policy->follow || policy->on_demand == ON_DEMAND_NEVER;
    Freedom without_growth =
        withdraws && state_has_allowance(&world->account) ? MAY_KEEP_SURPLUS : MAY_NOT_GROW;

    if (call == CALL_RESERVE || call == CALL_ALLOCATE)
        return MAY_GROW;
    if (call == CALL_CHANGED || call == CALL_LOWERED)
        return MAY_NOT_GROW;
    if (call == CALL_RELEASE || call == CALL_RELEASE_ONE || call == CALL_STOP)
        return without_growth;
    if (call == CALL_START && !booting)
        return MAY_GROW_GENTLY;
    if (call != CALL_FOLLOW)
        return MAY_REVIEW_ALL;
    if (!policy->follow)
        return without_growth;
    return world->backing_off ? MAY_KEEP_SURPLUS : MAY_GROW_GENTLY;
}

/* A daemon that stops with no allowance has nothing to do. */
static bool changes_only_allowance(const World *world, Call call)
{
    return call == CALL_CHANGED || call == CALL_LOWERED ||
           (call == CALL_STOP && !state_has_allowance(&world->account));
}

static void begin_turn(World *world, Call call, const Server *asked)
{
    bool booting = true;

    EACH_SERVER(server)
        booting &= !server->has_run;
    world->stop = false;
    world->turn = (Turn){ call, freedom_of(world, call, booting), booting, .asked = asked };
    if (call == CALL_RESERVE && one_in(world, 3))
        world->turn.bound_to = UINT64_C(1) << below(world, world->kernel.node_count);
    SAY("call %d with freedom %d, for %s, bound to %" PRIx64 "\n", call, world->turn.freedom,
        asked ? asked->name : "no cluster", world->turn.bound_to);
    EACH_POOL(p)
        world->turn.had_allowance[p] =
            world->account.ledgers[p].allowance.most && !world->account.ledgers[p].allowance.is_refused;
    world->turn.before = world->kernel;
    if (!changes_only_allowance(world, call))
        rules_before_call(world);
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
    FOR_EACH_IN(record, world->account.records)
        EACH_POOL(p)
            if (record->grant.in[p] || record->promised.in[p])
                SAY("    %s in pool %zu: granted %" PRIu64 ", promised %" PRIu64 "\n", record->identity.name,
                    p, record->grant.in[p], record->promised.in[p]);
    EACH_POOL(p)
        SAY("    pool %zu (%s): %" PRIu64 " kept, %" PRIu64 " in use, baseline %" PRIu64
            ", overcommit %" PRIu64 "%s\n",
            p, SIZE(world->kernel.pools[p].page_bytes), simulated_persistent(&world->kernel.pools[p]),
            simulated_in_use(&world->kernel.pools[p]), world->account.ledgers[p].baseline,
            world->kernel.pools[p].overcommit, world->turn.killed ? "; killed" : "");
}

static int call_keeper(World *world, Need allocation, Report *ret)
{
    static const Occasion occasions[] = {
        [CALL_APPLY] = OCCASION_APPLY,         [CALL_START] = OCCASION_START,
        [CALL_FOLLOW] = OCCASION_FOLLOW,       [CALL_RESERVE] = OCCASION_RESERVE,
        [CALL_ALLOCATE] = OCCASION_RESERVE,    [CALL_RELEASE] = OCCASION_RELEASE,
        [CALL_RELEASE_ONE] = OCCASION_RELEASE, [CALL_LOOK] = OCCASION_LOOK,
        [CALL_PLAN] = OCCASION_PLAN,           [CALL_CHANGED] = OCCASION_CHANGED,
        [CALL_LOWERED] = OCCASION_LOWERED,     [CALL_STOP] = OCCASION_STOP,
    };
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
        request.takes_part = turn->call == CALL_ALLOCATE && allocation.pages % 2;
    }
    Intent intent = { .occasion = occasions[turn->call],
                      .requests = &request,
                      .request_count = turn->asked || allocation.pages,
                      .is_daemon = turn->call != CALL_RELEASE && turn->call != CALL_RELEASE_ONE,
                      .daemon_runs = turn->call == CALL_RELEASE_ONE,
                      .backing_off = world->backing_off,
                      .policy = world->config.policy };
    return keeper_run(&keeper, intent, ret, &error);
}

void play_call(World *world, Call call, Server *asked, Need allocation)
{
    CLEANUP(report_free) Report report = { 0 };
    bool is_brief = changes_only_allowance(world, call);

    begin_turn(world, call, asked);
    int r = call_keeper(world, allocation, &report);
    assert_int_equal(r < 0, world->turn.killed);
    assert_false(world->turn.is_locked);
    read_lots(world, &report);
    say_outcome(world);

    if (call == CALL_LOOK || call == CALL_PLAN) {
        rules_after_look(world, &report);
        allowance_rules_after_look(world, &report);
        return;
    }
    allowance_rules_after_call(world);
    if (is_brief) {
        EACH_POOL(p)
            assert_true(world->turn.raced || simulated_persistent(&world->kernel.pools[p]) ==
                                                 simulated_persistent(&world->turn.before.pools[p]));
        return;
    }
    if (call == CALL_RELEASE_ONE)
        asked->is_known = false;
    rules_after_call(world, &report);
    rules_for_answers(world, &report);
    EACH_SERVER(server) {
        server->is_as_seen |= r == 0 && !world->turn.raced && server->state == RUNNING;
        server->seen |= server->is_as_seen && server->state == RUNNING;
    }
}
