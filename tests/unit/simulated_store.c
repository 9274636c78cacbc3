/* The Store of a simulated host. JSON is slow, so only some histories go through the real files. */
#include "history.h"
#include "keeper/store.h"

static void replace_state(State *state, State with)
{
    state_free(state);
    *state = with;
}

static int lock(Store *store, Lock which, Error *error)
{
    World *world = ((SimulatedStore *)store)->world;

    (void)error;
    assert_false(TAKE(world->turn.holds[which], true));
    if (which == LOCK_POOLS && !world->is_calm && one_in(world, 25)) {
        world->turn.raced = true;
        world->race(world);
    }
    return 0;
}

static void unlock(Store *store, Lock which)
{
    ((SimulatedStore *)store)->world->turn.holds[which] = false;
}

static State load(Store *store, const Host *host, Reasons *problems)
{
    (void)host, (void)problems;
    return state_copy(&((SimulatedStore *)store)->account);
}

static void read_files(SimulatedStore *store, const Host *host)
{
    Reasons problems = { 0 };

    replace_state(&store->account, store->files->store.load(&store->files->store, host, &problems));
    assert_int_equal(problems.count, 0);
}

static int save_account(Store *seam, const Host *host, const State *state, Error *error)
{
    SimulatedStore *store = (SimulatedStore *)seam;
    Turn *turn = &store->world->turn;

    assert_true(turn->holds[LOCK_ACCOUNT]);
    if (turn->killed)
        return error_set(error, -EIO, "killed");
    turn->saves++;
    if (!store->files) {
        replace_state(&store->account, state_copy(state));
        return 0;
    }
    assert_int_equal(store->files->store.save_account(&store->files->store, host, state, error), 0);
    read_files(store, host);
    return 0;
}

static int save_lasting(Store *seam, const Host *host, const State *state, Error *error)
{
    SimulatedStore *store = (SimulatedStore *)seam;

    replace_state(&store->lasting, state_copy(state));
    if (store->files) {
        assert_int_equal(store->files->store.save_lasting(&store->files->store, host, state, error), 0);
        read_files(store, host);
    }
    return 0;
}

SimulatedStore simulated_store(World *world, FileStore *files)
{
    return (SimulatedStore){ { lock, unlock, load, save_account, save_lasting }, world, .files = files };
}

void simulated_store_reboot(SimulatedStore *store)
{
    State *account = &store->account;
    Host host;
    Error error;

    assert_int_equal(kernel_read_host(&store->world->kernel.kernel, &host, &error), 0);
    if (store->files) {
        read_files(store, &host);
        return;
    }
    state_free(account);
    FOR_EACH_IN(old, store->lasting.records) {
        if (old->released || old->identity.kind == CONSUMER_ALLOCATION)
            continue;
        json_auto_t *lasting = record_to_json(&host, old, true);
        Record *record = ADD_TO(account->records);
        *record = record_from_json(&host, lasting);
        record->identity.kind = old->identity.kind;
        record->promised = old->promised;
        record->ran = false;
    }
}

void simulated_store_free(SimulatedStore *store)
{
    state_free(&store->lasting);
    state_free(&store->account);
}
