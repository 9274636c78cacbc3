/* What can happen between the keeper's steps, one case each. The histories meet these too rarely. */
#include "history_rules.h"

#define UNUSED __attribute__((unused))

static World the_world, *world = &the_world;
static Server *first = &the_world.servers[0], *second = &the_world.servers[1];

static int fresh_world(UNUSED void **state)
{
    *world = (World){ .kernel = simulated_kernel(GiB(8)), .is_calm = true, .server_count = 2 };
    simulated_add_pool(&world->kernel, MiB(2));
    world->kernel.now_usec = 1;
    world->store = simulated_store(world, NULL);
    world->config.policy = (Policy){ .max_memory.permyriad = 7500,
                                     .follow = true,
                                     .on_demand = ON_DEMAND_PENDING,
                                     .nodes = NODES_ALL,
                                     .thp = "keep",
                                     .shm_group = "keep" };
    *first = (Server){ "a", .need.pages = 100 };
    *second = (Server){ "b", .need.pages = 200, .dormant = true };
    return 0;
}

static int end_world(UNUSED void **state)
{
    simulated_store_free(&world->store);
    return 0;
}

static int try_run(const Occasion *occasion, const Server *asked)
{
    SimulatedSource source = simulated_source(world);
    Keeper keeper = { &world->kernel.kernel, &world->store.store,
                      .sources = (Source *[]){ &source.source, NULL } };
    Request request = { 0 };
    Intent intent = { .occasion = occasion,
                      .requests = &request,
                      .request_count = asked != NULL,
                      .is_daemon = world->daemon_runs,
                      .policy = world->config.policy,
                      .config_usec = world->config.read_usec };
    CLEANUP(report_free) Report report = { 0 };
    Error error;

    world->turn.asked = asked;
    return keeper_run(&keeper, intent, &report, &error);
}

static void run(const Occasion *occasion, const Server *asked)
{
    assert_int_equal(try_run(occasion, asked), 0);
}

static uint64_t pool_size(void)
{
    return simulated_persistent(world->kernel.pools);
}

static int lock_after_another_writer(Store *store, Lock lock, Error *error)
{
    store->lock = simulated_store(world, NULL).store.lock;
    run(&OCCASION_RESERVE, second);
    return store->lock(store, lock, error);
}

static void grant_made_while_waiting_for_the_lock_is_ours_to_give_back(UNUSED void **state)
{
    run(&OCCASION_APPLY, NULL);
    world->store.store.lock = lock_after_another_writer;
    run(&OCCASION_RESERVE, first);
    assert_int_equal(pool_size(), 300);
    run(&OCCASION_RELEASE, NULL);
    assert_int_equal(pool_size(), 0);
}

static int write_after_a_start(Kernel *kernel, const char *path, const char *value)
{
    kernel->write = world->write;
    assert_true(simulated_map(&world->kernel, 0, first->need.pages, &first->process.mapping));
    return kernel->write(kernel, path, value);
}

static void server_that_starts_during_a_release_is_not_left_on_surplus_pages(UNUSED void **state)
{
    run(&OCCASION_APPLY, NULL);
    world->write = TAKE(world->kernel.kernel.write, write_after_a_start);
    run(&OCCASION_RELEASE, NULL);
    assert_int_equal(pool_size(), 100);
}

/* The kernel has worked out how many pages to add when the server finds the pool empty. */
static int write_beside_a_start(Kernel *kernel, const char *path, const char *value)
{
    SimulatedNode *node = world->kernel.pools->nodes;

    if (!text_ends_with(path, "nr_hugepages"))
        return world->write(kernel, path, value);
    kernel->write = world->write;
    assert_true(simulated_map(&world->kernel, 0, first->need.pages, &first->process.mapping));
    first->state = RUNNING;
    first->pid = 1;
    first->segment = first->need;
    node->total += first->need.pages;
    node->free += first->need.pages;
    return 0;
}

static void server_that_starts_during_a_growth_does_not_double_the_pool(UNUSED void **state)
{
    world->daemon_runs = true;
    world->config.policy.on_demand = ON_DEMAND_ALWAYS;
    world->write = TAKE(world->kernel.kernel.write, write_beside_a_start);
    run(&OCCASION_START, NULL);
    assert_int_equal(pool_size(), 100);
    assert_int_equal(total_of(&world->kernel, 0), 100);
}

static void run_with_an_older_config_than_the_last_apply_writes_nothing(UNUSED void **state)
{
    world->config.read_usec = 2;
    run(&OCCASION_APPLY, NULL);
    world->config.read_usec = 1;
    assert_int_equal(try_run(&OCCASION_RESERVE, second), -ESTALE);
    assert_int_equal(pool_size(), 100);
}

static int write_after_a_change(Kernel *kernel, const char *path, const char *value)
{
    if (text_ends_with(path, "nr_hugepages")) {
        kernel->write = world->write;
        run(&OCCASION_CHANGED, NULL);
        /* All that max_memory leaves beside the pool that is being made. */
        assert_int_equal(world->kernel.pools->overcommit, 3072 - 1000);
    }
    return world->write(kernel, path, value);
}

static void changed_file_gets_its_allowance_in_the_middle_of_a_growth(UNUSED void **state)
{
    world->daemon_runs = true;
    second->need.pages = 0;
    run(&OCCASION_START, NULL);
    first->need.pages = 1000;
    world->write = TAKE(world->kernel.kernel.write, write_after_a_change);
    run(&OCCASION_FOLLOW, NULL);
    /* That look began before the change, so only the next one ends the allowance. */
    assert_int_equal(world->kernel.pools->overcommit, 3072 - 1000);
    world->kernel.now_usec++;
    run(&OCCASION_FOLLOW, NULL);
    assert_int_equal(world->kernel.pools->overcommit, 0);
}

/* Another tool lowers the pool again as soon as the keeper has read its own write back. */
static int lock_after_another_tool(Store *store, Lock lock, Error *error)
{
    simulated_resize(&world->kernel, 0, ALL_NODES, 0);
    return simulated_store(world, NULL).store.lock(store, lock, error);
}

static void plan_that_could_not_be_carried_out_is_not_saved_as_done(UNUSED void **state)
{
    world->store.store.lock = lock_after_another_tool;
    run(&OCCASION_APPLY, NULL);
    assert_int_equal(pool_size(), 0);
    FOR_EACH_IN(record, world->store.account.records)
        assert_true(pages_are_none(&record->grant) && pages_are_none(&record->promised));
}

static int count_write(Kernel *kernel, const char *path, const char *value)
{
    world->turn.writes += text_ends_with(path, "nr_hugepages");
    return world->write(kernel, path, value);
}

/* Lowering a pool on one node can leave surplus pages that are free. They look like room until the first
 * write has made them permanent. */
static void free_surplus_pages_do_not_make_an_apply_write_back_and_forth(UNUSED void **state)
{
    world->kernel.node_count = 2;
    world->config.policy.max_memory.bytes = MiB(400);
    simulated_resize(&world->kernel, 0, ALL_NODES, 400);
    assert_true(simulated_map(&world->kernel, 0, 290, &world->strangers->mapping));
    simulated_touch(&world->kernel, &world->strangers->mapping, 290);
    simulated_resize(&world->kernel, 0, 0, 90);
    assert_int_equal(surplus_of(&world->kernel, 0), 110);

    world->write = TAKE(world->kernel.kernel.write, count_write);
    run(&OCCASION_APPLY, NULL);
    assert_int_equal(world->turn.writes, 0);
}

static void record_passes_to_a_new_owner_only_where_the_config_names_it(UNUSED void **state)
{
    Record record = { .identity = { .name = "a", .data_directory = "/srv/a", .inode = 7, .owner.uid = 104 } };
    Consumer consumer = { record.identity, .is_managed = true };
    const State remembered = { .records = { &record, 1 } };

    AUTO_FREE Pairing *same = state_pair(&remembered, &consumer, 1);
    assert_ptr_equal(same->record, &record);
    consumer.identity.owner.uid++;
    AUTO_FREE Pairing *stranger = state_pair(&remembered, &consumer, 1);
    assert_null(stranger->record);
    consumer.is_configured = true;
    AUTO_FREE Pairing *configured = state_pair(&remembered, &consumer, 1);
    assert_ptr_equal(configured->record, &record);
}

#define IN_A_FRESH_WORLD(name) cmocka_unit_test_setup_teardown(name, fresh_world, end_world)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_A_FRESH_WORLD(grant_made_while_waiting_for_the_lock_is_ours_to_give_back),
        IN_A_FRESH_WORLD(server_that_starts_during_a_release_is_not_left_on_surplus_pages),
        IN_A_FRESH_WORLD(server_that_starts_during_a_growth_does_not_double_the_pool),
        IN_A_FRESH_WORLD(run_with_an_older_config_than_the_last_apply_writes_nothing),
        IN_A_FRESH_WORLD(changed_file_gets_its_allowance_in_the_middle_of_a_growth),
        IN_A_FRESH_WORLD(plan_that_could_not_be_carried_out_is_not_saved_as_done),
        IN_A_FRESH_WORLD(free_surplus_pages_do_not_make_an_apply_write_back_and_forth),
        cmocka_unit_test(record_passes_to_a_new_owner_only_where_the_config_names_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
