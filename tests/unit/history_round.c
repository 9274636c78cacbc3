/* One round of the keeper in a simulated host, with the ends that are not the Kernel replaced. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "base/file.h"
#include "history.h"

#include <cmocka.h>

static State copy_state(const State *state)
{
    State copy = *state;

    copy.records = NULL;
    copy.count = 0;
    FOR_EACH(record, state->records, state->count)
        *APPEND(copy.records, copy.count) = *record;
    return copy;
}

static int save(Round *round, bool is_final, Error *error)
{
    World *world = (World *)round->keeper->kernel;

    (void)error;
    if (world->turn.killed)
        return -EIO;
    state_free(&world->account);
    world->account = round->state;
    world->account.records = NULL;
    world->account.count = 0;
    world->account.has_account = true;
    FOR_EACH(record, round->state.records, round->state.count)
        if (record->kind != DEMAND_LOAN || memcmp(&record->grant, &(Pages){ 0 }, sizeof(Pages)) != 0)
            *APPEND(world->account.records, world->account.count) = *record;
    if (is_final) {
        state_free(&world->lasting);
        FOR_EACH(record, round->state.records, round->state.count)
            if (record->kind == DEMAND_CLUSTER && !record->released)
                *APPEND(world->lasting.records, world->lasting.count) = *record;
    }
    return 0;
}

static int observe(Round *round, Error *error)
{
    World *world = (World *)round->keeper->kernel;

    FOR_EACH(cluster, round->clusters, round->cluster_count) {
        const Server *server = &world->servers[cluster->name[0] - 'a'];
        uint64_t page_bytes =
            server->mapping.pages ? world->kernel.pools[server->mapping.pool].page_bytes : 0;
        if (!server->unreadable)
            cluster->site.usage = (Usage){ .pid = server->pid,
                                           .visible = server->pid != 0,
                                           .settled = server->state == RUNNING,
                                           .huge_bytes = server->mapping.pages * page_bytes,
                                           .page_bytes = page_bytes };
    }
    return kernel_read_host(round->keeper->kernel, &round->host, error);
}

int watched_write(Kernel *kernel, const char *path, const char *value)
{
    World *world = (World *)kernel;
    Turn *turn = &world->turn;
    bool is_resize = text_ends_with(path, "nr_hugepages");
    uint64_t default_bytes = world->kernel.pools[world->kernel.default_pool].page_bytes;
    char now[32];

    if (turn->killed)
        return -EIO;
    if (is_resize && !world->is_calm && one_in(world, 25)) {
        turn->raced = true;
        world->race(world);
    }

    SimulatedKernel before = world->kernel;
    int r = world->write(kernel, path, value);
    SAY("    %s < %s: %d\n", path, value, r);
    turn->writes++;
    /* The default pool has a second way in, through /proc. */
    turn->refused |=
        r < 0 && !(r == -EROFS && text_equal(path, kernel_pool_path(default_bytes, ALL_NODES).text));
    if (is_resize && kernel->read(kernel, path, now, sizeof now) == 0)
        turn->fell_short |= strtoull(now, NULL, 10) < strtoull(value, NULL, 10);
    rules_after_write(world, &before, path, value);
    turn->killed = !world->is_calm && one_in(world, 25);
    return r;
}

static void survey(World *world, Round *round)
{
    FOR_EACH(server, world->servers, world->server_count) {
        if (server->removed)
            continue;
        Cluster *cluster = &round->clusters[round->cluster_count++];
        cluster->name[0] = (char)('a' + (server - world->servers));
        cluster->owner = (Owner){ 104, 104 };
        cluster->configured = cluster->ours = cluster->config.enabled = cluster->site.exists = true;
        cluster->config.priority = server->priority;
        cluster->site.problem = server->unreadable ? -EIO : 0;
        cluster->site.dormancy = server->dormant ? DORMANT_START_CONF : AWAKE;
        cluster->record = NO_RECORD;
        if (server == world->turn.asked)
            round->asked = cluster;
    }
}

static void size_clusters(World *world, Round *round)
{
    FOR_EACH(cluster, round->clusters, round->cluster_count) {
        Server *server = &world->servers[cluster->name[0] - 'a'];
        uint64_t page_bytes = world->kernel.pools[server->need.pool].page_bytes;
        Size *size = &cluster->size;

        if (server->unsizable || server->unreadable) {
            size->fault = FAULT_CONFIG;
        } else {
            size->sizing = SIZING_EXACT;
            size->segment_bytes = size_sub(server->need.pages * page_bytes, below(world, 2) * KiB(8));
            size->memory.huge_pages = server->need.pages ? HUGE_PAGES_TRY : HUGE_PAGES_OFF;
            size->memory.page_bytes = server->need.pool == world->kernel.default_pool ? 0 : page_bytes;
            server->known = server->need;
            server->is_known = true;
        }
        cluster_take_size(cluster, &round->state.records[cluster->record]);
    }
}

static void say_outcome(const World *world, const Round *round)
{
    FOR_EACH(demand, round->plan.demands, round->plan.demand_count)
        SAY("    %s: needs %" PRIu64 " of pool %zu, rule %d, had %" PRIu64 ", holds %" PRIu64 ", %s\n",
            demand->name, demand->pages, demand->pool, demand->rule, demand->had.in[demand->pool],
            demand->held.in[demand->pool], demand->covered ? "covered" : SHORTFALL_IDS[demand->shortfall]);
    for (size_t p = 0; p < world->kernel.pool_count; p++)
        SAY("    pool %zu (%s): %" PRIu64 " kept, %" PRIu64 " in use, baseline %" PRIu64 "%s\n", p,
            SIZE(world->kernel.pools[p].page_bytes), simulated_persistent(&world->kernel.pools[p]),
            simulated_in_use(&world->kernel.pools[p]), round->state.ledgers[p].baseline,
            world->turn.killed ? "; killed" : "");
}

/* As keeper.c does for each command. */
void play_round(World *world, Call call, Server *asked, Need loan, bool booting)
{
    PlanMode unattended = !world->config.follow ? PLAN_WATCH
                          : world->backing_off  ? PLAN_PROTECT
                                                : PLAN_GENTLE;
    const PlanMode modes[] = { PLAN_FULL, unattended, PLAN_RESERVE, PLAN_RESERVE, PLAN_WATCH, PLAN_WATCH };
    Keeper keeper = { .kernel = &world->kernel.kernel, .config = &world->config };
    uint64_t loan_page_bytes = world->kernel.pools[loan.pool].page_bytes;
    Request request = { .kind = modes[call] == PLAN_RESERVE ? REQUEST_RESERVE : REQUEST_APPLY,
                        .size_bytes = loan.pages * loan_page_bytes,
                        .page_bytes = loan_page_bytes };
    Cluster clusters[SERVERS_MAX] = { 0 };
    Round round = { .keeper = &keeper,
                    .request = &request,
                    .mode = modes[call],
                    .booting = booting,
                    .releasing = call == CALL_RELEASE || call == CALL_RELEASE_ONE,
                    .now_usec = world->now_usec,
                    .deadline_usec = UINT64_MAX,
                    .observe = observe,
                    .save = save,
                    .state = copy_state(&world->account),
                    .clusters = clusters,
                    .loan = NO_RECORD,
                    .nodes = world->config.policy.nodes };
    Error error;

    SAY("call %d in mode %d, for %c\n", call, round.mode,
        asked ? (char)('a' + (asked - world->servers)) : '-');
    world->turn = (Turn){ .call = call, .mode = round.mode, .booting = booting, .asked = asked };
    rules_before_round(world);
    survey(world, &round);
    assert_int_equal(observe(&round, &error), 0);
    round_recall(&round);
    if (!round.releasing)
        size_clusters(world, &round);
    for (size_t p = 0; p < round.host.pool_count; p++)
        round.initial.in[p] = pool_persistent(&round.host.pools[p]);
    round_end_loans(&round);
    if (call == CALL_LOAN)
        round_add_loan(&round);
    if (asked) {
        Record *record = &round.state.records[round.asked->record];
        record->released = round.releasing;
        record->until_usec = round.releasing ? 0 : round.now_usec + ASKED_USEC;
        if (round.releasing) {
            record->size = (Size){ 0 };
            asked->is_known = false;
        }
    }

    int r = round_enact(&round, &error);
    assert_int_equal(r < 0, world->turn.killed);
    say_outcome(world, &round);
    rules_after_round(world, &round);
    FOR_EACH(server, world->servers, world->server_count) {
        server->is_as_seen |= r == 0 && server->state == RUNNING;
        server->seen |= server->is_as_seen && server->state == RUNNING;
    }

    state_free(&round.state);
    free(round.plan.demands);
    free(round.changes);
    words_free(&round.warnings);
    words_free(&round.errors);
}
