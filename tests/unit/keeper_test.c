/* What can happen between the keeper's steps, one case each. The histories meet these too rarely. */
#include "history.h"

#define UNUSED __attribute__((unused))

static World the_world, *world = &the_world;
static Server *first = &the_world.servers[0], *second = &the_world.servers[1];

static int fresh_world(UNUSED void **state)
{
    *world = (World){ .kernel = simulated_kernel(GiB(8)), .is_calm = true, .server_count = 2 };
    simulated_add_pool(&world->kernel, MiB(2));
    world->store = simulated_store(world, NULL);
    world->config.policy = (Policy){ .max_memory.permyriad = 7500, .thp = "keep", .shm_group = "keep" };
    *first = (Server){ "a", .need.pages = 100 };
    *second = (Server){ "b", .need.pages = 200, .dormant = true };
    return 0;
}

static int end_world(UNUSED void **state)
{
    simulated_store_free(&world->store);
    return 0;
}

static void run(Occasion occasion, const Server *asked)
{
    SimulatedSource source = simulated_source(world);
    Keeper keeper = { &world->kernel.kernel, &world->store.store,
                      .sources = (Source *[]){ &source.source, NULL } };
    Request request = { 0 };
    Intent intent = { .occasion = occasion,
                      .requests = &request,
                      .request_count = asked != NULL,
                      .policy = world->config.policy };
    CLEANUP(report_free) Report report = { 0 };
    Error error;

    world->turn.asked = asked;
    assert_int_equal(keeper_run(&keeper, intent, &report, &error), 0);
}

static uint64_t pool_size(void)
{
    return simulated_persistent(world->kernel.pools);
}

static int lock_after_another_writer(Store *store, Error *error)
{
    store->lock = simulated_store(world, NULL).store.lock;
    run(OCCASION_RESERVE, second);
    return store->lock(store, error);
}

static void grant_made_while_waiting_for_the_lock_is_ours_to_give_back(UNUSED void **state)
{
    run(OCCASION_APPLY, NULL);
    world->store.store.lock = lock_after_another_writer;
    run(OCCASION_RESERVE, first);
    assert_int_equal(pool_size(), 300);
    run(OCCASION_RELEASE, NULL);
    assert_int_equal(pool_size(), 0);
}

static int write_after_a_start(Kernel *kernel, const char *path, const char *value)
{
    kernel->write = world->write;
    assert_true(simulated_map(&world->kernel, 0, first->need.pages, &first->mapping));
    return kernel->write(kernel, path, value);
}

static void server_that_starts_during_a_release_is_not_left_on_surplus_pages(UNUSED void **state)
{
    run(OCCASION_APPLY, NULL);
    world->write = TAKE(world->kernel.kernel.write, write_after_a_start);
    run(OCCASION_RELEASE, NULL);
    assert_int_equal(pool_size(), 100);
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
        cmocka_unit_test(record_passes_to_a_new_owner_only_where_the_config_names_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
