/* Seeded lives of a host, through the keeper's own deciding and enacting. HISTORY=SEED plays one, aloud. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "base/file.h"
#include "history.h"

#include <cmocka.h>

#define HISTORIES 10000
#define EVENTS 30
#define FIRST_PID 100
#define PIDS_A_SERVER 32 /* more than it starts in one history */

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

/* Servers and neighbours */

static void set_pid(Server *server, pid_t pid)
{
    if (server->pid)
        unlink(PATH("%s/proc/%d/stat", root, server->pid));
    server->pid = pid;
    if (pid)
        assert_int_equal(link(PATH("%s/stat", root), PATH("%s/proc/%d/stat", root, pid)), 0);
}

static bool map_some(World *world, Need need, Mapping *ret)
{
    if (!need.pages || !simulated_map(&world->kernel, need.pool, need.pages, ret))
        return false;
    simulated_touch(&world->kernel, ret, one_in(world, 2) ? need.pages : below(world, need.pages));
    return true;
}

static void stop(World *world, Server *server)
{
    simulated_unmap(&world->kernel, &server->mapping);
    set_pid(server, 0);
    server->state = STOPPED;
    server->segment = (Need){ 0 };
}

static void step_server(World *world, Server *server)
{
    static unsigned starts[SERVERS_MAX];
    size_t i = (size_t)(server - world->servers);
    bool is_in_sight = !server->unreadable && !server->removed;

    if (server->state == RUNNING && is_in_sight && one_in(world, 2)) {
        simulated_unmap(&world->kernel, &server->mapping);
        server->state = CRASHED;
    } else if (server->state == RUNNING) {
        stop(world, server);
    } else if (is_in_sight) {
        if (server->state == STOPPED) {
            set_pid(server, (pid_t)(FIRST_PID + i * PIDS_A_SERVER + starts[i]++ % PIDS_A_SERVER));
            server->segment = server->need;
            server->seen = false;
        }
        server->state = RUNNING;
        server->is_as_seen = false;
        if (!map_some(world, server->segment, &server->mapping))
            server->segment = (Need){ 0 };
    }
    SAY("%c: state %d, on %" PRIu64 " pages of pool %zu\n", (char)('a' + i), server->state,
        server->mapping.pages, server->mapping.pool);
}

static void step_neighbour(World *world, Need need)
{
    Mapping *mapping = &world->neighbours[below(world, NEIGHBOURS_MAX)];

    if (mapping->pages)
        simulated_unmap(&world->kernel, mapping);
    else
        map_some(world, need, mapping);
    SAY("neighbour %td: %" PRIu64 " pages of pool %zu\n", mapping - world->neighbours, mapping->pages,
        mapping->pool);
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
    if (one_in(world, 4))
        step_neighbour(world, need);
    else
        step_server(world, &world->servers[below(world, world->server_count)]);
}

static void change_server(World *world, Server *server)
{
    bool is_settled = server->state == STOPPED || (server->state == RUNNING && server->is_as_seen);

    if (one_in(world, 4)) {
        server->unsizable = !server->unsizable;
    } else if (one_in(world, 8)) {
        server->unreadable = !server->unreadable && is_settled;
    } else if (one_in(world, 10)) {
        server->removed = !server->removed && is_settled;
        server->is_known = false;
    } else {
        size_t pool = one_in(world, 4) ? any_pool(world) : server->need.pool;
        server->need = (Need){ pool, one_in(world, 12) ? 0 : any_pages(world, pool) };
    }
    SAY("%c: needs %" PRIu64 " of pool %zu, unsizable %d, unreadable %d, removed %d\n",
        (char)('a' + (server - world->servers)), server->need.pages, server->need.pool, server->unsizable,
        server->unreadable, server->removed);
}

/* The host's life */

static void apply(World *world, bool booting)
{
    const Turn *turn = &world->turn;

    play_round(world, CALL_APPLY, NULL, (Need){ 0 }, booting);
    if (turn->killed || turn->refused || turn->fell_short || turn->raced || one_in(world, 2))
        return;
    bool was_calm = TAKE(world->is_calm, true);
    play_round(world, CALL_APPLY, NULL, (Need){ 0 }, false);
    rules_after_second_apply(world);
    world->is_calm = was_calm;
}

static void change_config(World *world)
{
    Config *config = &world->config;
    Need reserve = any_need(world);

    config->policy.max_memory.permyriad = one_in(world, 3) ? 1000 + (unsigned)below(world, 9000) : 7500;
    config->policy.keep_available.permyriad = one_in(world, 4) ? (unsigned)below(world, 3000) : 500;
    config->policy.adopt = one_in(world, 6);
    config->policy.nodes =
        one_in(world, 2) ? 1 + below(world, (1U << world->kernel.node_count) - 1) : NODES_ALL;
    config->follow = !one_in(world, 10);
    config->drop_caches = (DropCaches)below(world, 3);
    config->reserve_count = one_in(world, 4);
    world->reserve.page_bytes = world->kernel.pools[reserve.pool].page_bytes;
    world->reserve.size_bytes = reserve.pages * world->reserve.page_bytes;
    SAY("config: max_memory %u, keep_available %u, adopt %d, nodes %" PRIx64 "\n",
        config->policy.max_memory.permyriad, config->policy.keep_available.permyriad, config->policy.adopt,
        config->policy.nodes);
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
        simulated_resize(kernel, p, node, one_in(world, 3) ? 0 : pages);
    } else if (what < 6) {
        FOR_EACH(node, pool->nodes, kernel->node_count)
            node->reach = one_in(world, 4) ? UINT64_MAX : node->total + below(world, pages);
        pool->gain_by_compacting = below(world, 2) * below(world, pages);
        pool->gain_by_dropping = below(world, 2) * pages;
        pool->gain_a_write = one_in(world, 4) ? 1 + pages / 8 : 0;
    } else if (what < 8) {
        pool->overcommit = one_in(world, 4) ? 0 : pages;
    } else if (what == 8) {
        kernel->used_bytes = MiB(below(world, (kernel->memory_bytes - simulated_pools_bytes(kernel)) >> 20));
    } else if (what == 9) {
        pool->write_error = pool->write_error ? 0 : -EINVAL;
    } else if (what == 10) {
        kernel->sys_error = kernel->sys_error || one_in(world, 2) ? 0 : -EROFS;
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
        server->is_known &= !world->was_killed;
    }
    FOR_EACH(record, world->account.records, world->account.count)
        if (record->released)
            world->servers[record->name[0] - 'a'].is_known = false;
    memset(world->neighbours, 0, sizeof world->neighbours);
    *kernel = simulated_kernel(GiB(8 << machine % 2));
    FOR_EACH(page_bytes, sizes[machine / 2 % ARRAY_SIZE(sizes)], SIMULATED_POOLS_MAX)
        if (*page_bytes)
            simulated_add_pool(kernel, *page_bytes);
    kernel->node_count = 1 + machine % SIMULATED_NODES_MAX;
    kernel->default_pool = machine % 5 ? 0 : kernel->pool_count - 1;
    kernel->strict_overcommit = machine % 7 == 0;
    kernel->used_bytes = MiB(below(world, kernel->memory_bytes >> 22));
    world->write = TAKE(kernel->kernel.write, watched_write);
    if (one_in(world, 4)) {
        Need given = any_need(world);
        simulated_resize(kernel, given.pool, ALL_NODES, given.pages);
    }

    state_free(&world->account);
    FOR_EACH(old, world->lasting.records, world->lasting.count) {
        Record *record = APPEND(world->account.records, world->account.count);
        SET(record->name, old->name);
        record->size = old->size;
        record->existed = old->existed;
    }
    world->left = world->theirs_at_least = world->theirs_at_most = (Pages){ 0 };
    world->was_killed = false;
    memset(world->their_knobs, 0, sizeof world->their_knobs);
}

static void play_event(World *world)
{
    Server *server = &world->servers[below(world, world->server_count)];
    uint64_t dice = below(world, 100);
    Need loan = any_need(world);

    world->now_usec += SECONDS(below(world, 20));
    if (dice < 30) {
        map_or_unmap(world);
    } else if (dice < 44) {
        change_server(world, server);
    } else if (dice < 60) {
        change_kernel(world);
    } else if (dice < 64) {
        change_config(world);
    } else if (dice < 73) {
        apply(world, false);
    } else if (dice < 87) {
        world->backing_off = one_in(world, 8);
        play_round(world, CALL_FOLLOW, NULL, (Need){ 0 }, false);
    } else if (dice < 92 && !server->removed) {
        play_round(world, CALL_RESERVE, server, (Need){ 0 }, false);
    } else if (dice < 95) {
        play_round(world, CALL_LOAN, NULL, loan, false);
        if (one_in(world, 2))
            step_neighbour(world, loan);
    } else if (dice < 97) {
        play_round(world, CALL_RELEASE, NULL, (Need){ 0 }, false);
    } else if (dice < 99 && !server->removed) {
        play_round(world, CALL_RELEASE_ONE, server, (Need){ 0 }, false);
    } else {
        SAY("reboot\n");
        boot(world);
        apply(world, true);
    }
}

static void play_history(uint64_t seed, bool is_aloud)
{
    World world = { .seed = seed,
                    .is_aloud = is_aloud,
                    .race = map_or_unmap,
                    .random = hash_bytes(HASH_START, &seed, sizeof seed) };

    world.reserve.name = "machines";
    world.config = (Config){ .thp = "madvise", .shm_group = "auto", .reserves = &world.reserve };
    world.is_calm = one_in(&world, 3);
    boot(&world);
    change_config(&world);
    world.server_count = 1 + below(&world, SERVERS_MAX);
    FOR_EACH(server, world.servers, world.server_count) {
        server->need = any_need(&world);
        server->priority = (int)below(&world, 3);
        server->dormant = one_in(&world, 8);
    }
    if (!one_in(&world, 4))
        apply(&world, true);
    for (int event = 0; event < EVENTS; event++)
        play_event(&world);

    FOR_EACH(server, world.servers, world.server_count)
        stop(&world, server);
    state_free(&world.account);
    state_free(&world.lasting);
}

static void rules_hold_in_every_history(void **state)
{
    uint64_t seed = 0;

    (void)state;
    bool is_aloud = getenv("HISTORY") && number_parse(getenv("HISTORY"), &seed) == 0;
    do
        play_history(seed++, is_aloud);
    while (!is_aloud && seed < HISTORIES);
    if (!is_aloud)
        rules_were_all_tried(20);
}

/* The keeper asks /proc whether a postmaster that it cannot see still runs. */
static int make_proc(void **state)
{
    static const char stat[] = "1 (postgres) S 1\n";

    (void)state;
    tree_set_root(must(mkdtemp(root)));
    int r = file_create(PATH("%s/stat", root), stat, strlen(stat), 0644);
    for (int pid = FIRST_PID; r == 0 && pid < FIRST_PID + SERVERS_MAX * PIDS_A_SERVER; pid++)
        r = directory_create(PATH("%s/proc/%d", root, pid), 0755);
    return r;
}

static int remove_proc(void **state)
{
    (void)state;
    for (int pid = FIRST_PID; pid < FIRST_PID + SERVERS_MAX * PIDS_A_SERVER; pid++) {
        unlink(PATH("%s/proc/%d/stat", root, pid));
        rmdir(PATH("%s/proc/%d", root, pid));
    }
    return unlink(PATH("%s/stat", root)) | rmdir(PATH("%s/proc", root)) | rmdir(root);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(rules_hold_in_every_history, make_proc, remove_proc),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
