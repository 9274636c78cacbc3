/* Seeded lives of a host, with the real keeper in it. HISTORY=SEED plays one, aloud; HISTORIES=N plays N. */
#include "base/clock.h"
#include "history_rules.h"

#define HISTORIES 10000
#define EVENTS 30
#define ONE_IN_FILES 100 /* of the histories, one in so many keeps its state in real files */

static char root[] = "/tmp/hugekeep-history.XXXXXX";

static size_t any_pool(World *world)
{
    return one_in(world, 2) ? world->kernel.default_pool : below(world, world->kernel.pool_count);
}

/* Mostly a few of these fit side by side, and now and then one is larger than the machine. */
static uint64_t any_pages(World *world, size_t pool)
{
    uint64_t all = world->kernel.memory_bytes / world->kernel.pools[pool].page_bytes;
    return 1 + below(world, one_in(world, 12) ? all + all / 4 : all / (one_in(world, 2) ? 3 : 8));
}

/* Servers and strangers */

static void stop(World *world, Server *server)
{
    twin_unmap(world, &server->process, server);
    server->pid = 0;
    server->state = STOPPED;
    server->segment = server->seen_on = (Need){ 0 };
}

static void step_server(World *world, Server *server)
{
    bool is_in_sight = !server->unreadable && !server->removed;

    if (server->state == RUNNING && is_in_sight && one_in(world, 2)) {
        twin_unmap(world, &server->process, server);
        server->state = CRASHED;
    } else if (server->state == RUNNING) {
        stop(world, server);
    } else if (is_in_sight) {
        if (server->state == STOPPED) {
            server->pid = ++world->last_pid;
            server->has_run = true;
            server->segment = server->need;
        }
        server->state = RUNNING;
        twin_map(world, &server->process, server->segment, server);
        if (server->process.mapping.pages != server->seen_on.pages)
            server->seen_on = (Need){ 0 };
    }
    server->is_as_seen = false;
    share_rules_note_change(world, server);
    SAY("%s: state %d, on %" PRIu64 " pages of pool %zu\n", server->name, server->state,
        server->process.mapping.pages, server->process.mapping.pool);
}

static void step_stranger(World *world, Need need)
{
    Process *stranger = &world->strangers[below(world, STRANGERS_MAX)];

    if (stranger->mapping.pages)
        twin_unmap(world, stranger, NULL);
    else
        twin_map(world, stranger, need, NULL);
    SAY("stranger %td: %" PRIu64 " pages of pool %zu\n", stranger - world->strangers, stranger->mapping.pages,
        stranger->mapping.pool);
}

static Need any_need(World *world)
{
    size_t pool = any_pool(world);
    return (Need){ pool, any_pages(world, pool) };
}

static void map_or_unmap(World *world)
{
    Need need = any_need(world);

    need.pages = 1 + need.pages / 3;
    if (one_in(world, 3))
        step_stranger(world, need);
    else
        step_server(world, &world->servers[below(world, world->server_count)]);
}

static void change_server(World *world, Server *server)
{
    bool is_settled = server->state == STOPPED || (server->state == RUNNING && server->is_as_seen);

    if (one_in(world, 5)) {
        server->unsizable = !server->unsizable;
    } else if (one_in(world, 8)) {
        server->probe_fails = !server->probe_fails;
    } else if (one_in(world, 8)) {
        server->unreadable = !server->unreadable && is_settled;
    } else if (one_in(world, 10)) {
        server->removed = !server->removed && is_settled;
        server->has_stranger = one_in(world, 3);
        server->is_deleted = !server->has_stranger && one_in(world, 2);
        server->is_known = false;
    } else {
        size_t pool = one_in(world, 4) ? any_pool(world) : server->need.pool;
        server->need = (Need){ pool, one_in(world, 12) ? 0 : any_pages(world, pool) };
    }
    share_rules_note_change(world, server);
    SAY("%s: needs %" PRIu64
        " of pool %zu, unsizable %d, probe fails %d, unreadable %d, removed %d, deleted %d\n",
        server->name, server->need.pages, server->need.pool, server->unsizable, server->probe_fails,
        server->unreadable, server->removed, server->is_deleted);
}

/* The host's life */

static void apply(World *world, Call call)
{
    bool plans_first = one_in(world, 3);

    if (plans_first)
        play_call(world, CALL_PLAN, NULL, (Need){ 0 });
    Turn planned = world->turn;
    play_call(world, call, NULL, (Need){ 0 });
    /* A daemon that starts beside a running server does less than `apply`. */
    if (!went_smoothly(&world->turn) || world->turn.freedom != MAY_REVIEW_ALL)
        return;
    if (plans_first)
        answer_rules_after_plan_and_apply(world, &planned);
    /* The call that finds an allowance refused leaves room for it twice over, and the next one does not. */
    if (one_in(world, 2) || world->turn.allowance_refused)
        return;

    bool was_calm = TAKE(world->is_calm, true);
    play_call(world, CALL_APPLY, NULL, (Need){ 0 });
    RULE("8: a second apply wrote something", world->turn.writes == 0);
    world->is_calm = was_calm;
}

static void change_config(World *world)
{
    static const uint64_t waits[] = { SECONDS(10), SECONDS(60), SECONDS(900), RETURN_NEVER };
    Config *config = &world->config;
    Need reserve = any_need(world);

    config->policy.max_memory.permyriad = one_in(world, 3) ? 1000 + (unsigned)below(world, 9000) : 7500;
    config->policy.keep_available.permyriad = one_in(world, 4) ? (unsigned)below(world, 3000) : 500;
    config->policy.adopt = one_in(world, 6);
    config->policy.nodes =
        one_in(world, 2) ? 1 + below(world, (1U << world->kernel.node_count) - 1) : NODES_ALL;
    config->policy.follow = !one_in(world, 10);
    config->policy.return_after_usec = waits[below(world, ARRAY_SIZE(waits))];
    config->policy.on_demand = one_in(world, 2) ? ON_DEMAND_PENDING : (OnDemand)below(world, 3);
    config->policy.thp = one_in(world, 6) ? "keep" : "madvise";
    config->policy.advises_shmem = !one_in(world, 6);
    config->policy.drop_caches = (DropCaches)below(world, 3);
    config->reserve_count = one_in(world, 4);
    world->reserve.page_bytes = world->kernel.pools[reserve.pool].page_bytes;
    world->reserve.size_bytes = reserve.pages * world->reserve.page_bytes;
    SAY("config: max_memory %u, keep_available %u, adopt %d, nodes %" PRIx64
        ", thp %s, reserves %zu, on_demand %d, follow %d, return_after %" PRIu64 "\n",
        config->policy.max_memory.permyriad, config->policy.keep_available.permyriad, config->policy.adopt,
        config->policy.nodes, config->policy.thp, config->reserve_count, config->policy.on_demand,
        config->policy.follow, config->policy.return_after_usec / SECONDS(1));
}

static void change_kernel(World *world)
{
    SimulatedKernel *kernel = &world->kernel;
    size_t p = any_pool(world);
    SimulatedPool *pool = &kernel->pools[p];
    uint64_t pages = any_pages(world, p), what = below(world, 12);

    SAY("kernel: change %" PRIu64 " of pool %zu, with %" PRIu64 "\n", what, p, pages);
    if (what < 3) {
        int node = one_in(world, 3) ? (int)below(world, kernel->node_count) : ALL_NODES;
        twin_resize(world, p, node, one_in(world, 3) ? 0 : pages);
        if (one_in(world, 2) && world->daemon_runs)
            play_call(world, CALL_LOWERED, NULL, (Need){ 0 });
    } else if (what < 6) {
        FOR_EACH(node, pool->nodes, kernel->node_count)
            node->reach = one_in(world, 4) ? UINT64_MAX : node->total + below(world, pages);
        pool->gain_by_compacting = below(world, 2) * below(world, pages);
        pool->gain_by_dropping = below(world, 2) * pages;
        pool->gain_a_write = one_in(world, 4) ? 1 + pages / 8 : 0;
    } else if (what < 8) {
        twin_set_overcommit(world, p, one_in(world, 2) ? 0 : pages);
    } else if (what == 8) {
        kernel->used_bytes = MiB(below(world, (kernel->memory_bytes - simulated_pools_bytes(kernel)) >> 20));
    } else if (what == 9) {
        pool->write_error = pool->write_error ? 0 : -EINVAL;
    } else if (what == 10) {
        kernel->sys_error = kernel->sys_error || one_in(world, 2) ? 0 : -EROFS;
    } else if (one_in(world, 2)) {
        SET(kernel->knobs[KNOB_THP_SHMEM].text, one_in(world, 2) ? "never" : "deny");
    } else {
        SET(kernel->knobs[KNOB_THP].text, one_in(world, 2) ? "never" : "always");
    }
}

static void boot(World *world)
{
    static const uint64_t sizes[][SIMULATED_POOLS_MAX] = {
        { MiB(2), GiB(1) }, { MiB(2), MiB(32), GiB(1) }, { MiB(2), MiB(512) }, { MiB(2) }
    };
    SimulatedKernel *kernel = &world->kernel;
    uint64_t machine = world->seed;

    FOR_EACH(server, world->servers, world->server_count) {
        stop(world, server);
        /* A killed keeper has not written down what it learnt. */
        server->is_known &= !world->was_killed && !server->is_released;
        server->has_run = false;
        server->owned = server->at_most = (Pages){ 0 };
        server->asked_usec = server->idle_since_usec = server->quiet_since_usec = 0;
    }
    memset(world->strangers, 0, sizeof world->strangers);
    unsigned boots = kernel->boots;
    *kernel = simulated_kernel(GiB(8 << machine % 2));
    kernel->boots = boots + 1;
    FOR_EACH(page_bytes, sizes[machine / 2 % ARRAY_SIZE(sizes)], SIMULATED_POOLS_MAX)
        if (*page_bytes)
            simulated_add_pool(kernel, *page_bytes);
    kernel->node_count = 1 + machine % SIMULATED_NODES_MAX;
    kernel->default_pool = machine % 5 ? 0 : kernel->pool_count - 1;
    kernel->strict_overcommit = machine % 7 == 0;
    kernel->is_old = machine % 11 < 3;
    kernel->used_bytes = MiB(below(world, kernel->memory_bytes >> 22));
    kernel->now_usec = 1;
    world->twin = roomy_kernel(world);
    world->write = TAKE(kernel->kernel.write, watched_write);

    simulated_store_reboot(&world->store);
    memset(world->pools, 0, sizeof world->pools);
    memset(world->their_knobs, 0, sizeof world->their_knobs);
    world->allocation_count = 0;
    world->daemon_runs = world->has_planned = world->was_killed = world->had_room_for_all = false;
    if (one_in(world, 3)) {
        Need given = any_need(world);
        twin_resize(world, given.pool, ALL_NODES, given.pages);
    }
}

/* What only a daemon does. Where none runs, one is mostly started. */
static void call_daemon(World *world, Call call, Server *asked, Need allocation)
{
    if (!world->daemon_runs && !one_in(world, 4))
        play_call(world, CALL_START, NULL, (Need){ 0 });
    else if (world->daemon_runs)
        play_call(world, call, asked, allocation);
}

static void end_daemon(World *world)
{
    if (world->daemon_runs && !one_in(world, 4))
        play_call(world, CALL_STOP, NULL, (Need){ 0 });
    world->daemon_runs = false;
}

static void play_event(World *world)
{
    Server *server = &world->servers[below(world, world->server_count)];
    uint64_t dice = below(world, 116);
    Need allocation = any_need(world), none = { 0 };

    world->kernel.now_usec += SECONDS(below(world, 20)) + 1;
    if (dice < 30) {
        map_or_unmap(world);
    } else if (dice < 44) {
        change_server(world, server);
        if (one_in(world, 2) && world->daemon_runs)
            play_call(world, CALL_CHANGED, NULL, none);
    } else if (dice < 60) {
        change_kernel(world);
    } else if (dice < 64) {
        change_config(world);
    } else if (dice < 71) {
        apply(world, CALL_APPLY);
    } else if (dice < 91) {
        world->backing_off = one_in(world, 8);
        call_daemon(world, CALL_FOLLOW, NULL, none);
    } else if (dice < 96 && !server->removed) {
        call_daemon(world, CALL_RESERVE, server, none);
    } else if (dice < 99) {
        play_call(world, world->daemon_runs ? CALL_ALLOCATE : CALL_BORROW, NULL, allocation);
        if (one_in(world, 2))
            step_stranger(world, allocation);
    } else if (dice < 101) {
        end_daemon(world);
        play_call(world, CALL_RELEASE, NULL, none);
    } else if (dice < 103 && !server->removed) {
        play_call(world, CALL_RELEASE_ONE, server, none);
    } else if (dice < 110) {
        bool names_cluster = !server->removed && one_in(world, 2);
        play_call(world, CALL_LOOK, names_cluster ? server : NULL, names_cluster ? none : allocation);
    } else if (dice < 113) {
        end_daemon(world);
    } else {
        SAY("reboot\n");
        boot(world);
        /* Some server may be quicker than the daemon. */
        if (one_in(world, 3))
            step_server(world, server);
        apply(world, CALL_START);
    }
}

static void remove_state_files(void)
{
    unlink(PATH("%s/account.json", root));
    unlink(PATH("%s/state.json", root));
}

static void play_history(uint64_t seed, bool is_aloud)
{
    FileStore files = file_store((Places){ root, root, false }, -1);
    World world = { .seed = seed,
                    .is_aloud = is_aloud,
                    .race = map_or_unmap,
                    .random = hash_bytes(HASH_START, &seed, sizeof seed) };

    world.reserve.name = "machines";
    world.config =
        (Config){ .policy = { .shm_group = "auto", .nodes_place = "" }, .reserves = &world.reserve };
    world.store = simulated_store(&world, seed % ONE_IN_FILES ? NULL : &files);
    world.is_calm = one_in(&world, 3);
    boot(&world);
    change_config(&world);
    world.server_count = 1 + below(&world, SERVERS_MAX);
    FOR_EACH(server, world.servers, world.server_count) {
        server->name[0] = (char)('a' + (server - world.servers));
        server->need = any_need(&world);
        server->priority = (int)below(&world, 3);
        server->dormant = one_in(&world, 8);
        if (is_aloud)
            print_message("%s: priority %d, dormant %d\n", server->name, server->priority, server->dormant);
    }
    if (!one_in(&world, 4))
        apply(&world, CALL_START);
    for (int event = 0; event < EVENTS; event++)
        play_event(&world);

    simulated_store_free(&world.store);
    remove_state_files();
}

static void all_rules_were_tried(uint64_t times)
{
    extern Rule first[] __asm__("__start_rules"), end[] __asm__("__stop_rules");

    for (const Rule *rule = first; rule < end; rule++)
        if (rule->tries < times)
            fail_msg("only %" PRIu64 " tries of: %s", rule->tries, rule->words);
}

static void rules_hold_in_every_history(void **state)
{
    uint64_t seed, count = HISTORIES;

    (void)state;
    if (getenv("HISTORY")) {
        assert_int_equal(number_parse(getenv("HISTORY"), &seed), 0);
        play_history(seed, true);
        return;
    }
    if (getenv("HISTORIES"))
        assert_int_equal(number_parse(getenv("HISTORIES"), &count), 0);
    for (seed = 0; seed < count; seed++)
        play_history(seed, false);
    all_rules_were_tried(count / 1000);
}

/* Each seed past the first HISTORIES that has ever broken a rule. */
static void rules_hold_in_rare_histories(void **state)
{
    static const uint64_t seeds[] = { 10095,  10413,  11910,  11960,  11999,  12043,  12524,  12919,  13228,
                                      13969,  14310,  14765,  14952,  15557,  15612,  17379,  18088,  18266,
                                      19130,  19803,  21914,  26948,  28106,  29064,  30183,  30919,  31310,
                                      32056,  33134,  36155,  36316,  36575,  37443,  39067,  43312,  45988,
                                      46699,  47554,  47723,  48814,  49366,  52678,  52880,  52915,  53278,
                                      55369,  56009,  56922,  62887,  76317,  76515,  81118,  84223,  88308,
                                      94714,  95069,  96696,  100624, 105514, 116199, 119201, 124532, 128278,
                                      133649, 133901, 137287, 139412, 148891, 155842, 161983, 162226, 168433,
                                      187360, 190284, 193628, 194490, 200827, 203668, 218423, 227968, 249651,
                                      265088, 267364, 277512, 277819, 288161, 288422, 289822 };

    (void)state;
    if (getenv("HISTORY"))
        return;
    FOR_EACH(seed, seeds, ARRAY_SIZE(seeds))
        play_history(*seed, false);
}

static int make_root(void **state)
{
    (void)state;
    return mkdtemp(root) ? 0 : -1;
}

static int remove_root(void **state)
{
    (void)state;
    remove_state_files();
    return rmdir(root);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rules_hold_in_every_history),
        cmocka_unit_test(rules_hold_in_rare_histories),
    };
    return cmocka_run_group_tests(tests, make_root, remove_root);
}
