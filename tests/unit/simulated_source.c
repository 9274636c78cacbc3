/* The simulated host's servers, as a Source tells of them. */
#include "history.h"

static World *world_of(Source *source)
{
    return ((SimulatedSource *)source)->world;
}

static void observe(Source *source, const Host *host, Consumers *consumers)
{
    const World *world = world_of(source);

    FOR_EACH_IN(consumer, *consumers) {
        if (consumer->identity.kind != CONSUMER_CLUSTER)
            continue;
        const Server *server = &world->servers[consumer->identity.name[0] - 'a'];
        uint64_t page_bytes =
            server->process.mapping.pages ? host->pools[server->process.mapping.pool].page_bytes : 0;
        FOR_EACH(cgroup, consumer->cgroups, host->pool_count)
            *cgroup = CGROUP_NO_LIMIT;
        if (server->unreadable || server->removed)
            continue;
        consumer->usage = (Usage){ .pid = server->pid,
                                   .visible = server->pid != 0,
                                   .settled = server->state == RUNNING,
                                   .huge_bytes = server->process.mapping.pages * page_bytes,
                                   .page_bytes = page_bytes };
    }
}

static Size find_size(World *world, Server *server, const Record *record)
{
    uint64_t page_bytes = world->kernel.pools[server->need.pool].page_bytes;
    Size size = { .fingerprint = (1 + server->need.pages) * POOLS_MAX + server->need.pool };

    if (server->unreadable)
        return (Size){ .problem = { REASON_UNREADABLE, .cause = "closed" } };
    if (server->unsizable)
        return (Size){ .problem = { REASON_CONFIG_ERROR, .cause = "broken" },
                       .start_fails = true,
                       .fingerprint = 1 };

    if (world->turn.call != CALL_LOOK && world->turn.call != CALL_PLAN) {
        server->known = server->need;
        server->is_known = !server->probe_fails;
    }
    if (record && record->size.fingerprint == size.fingerprint && record->size.problem.id == REASON_NONE &&
        !server->probe_fails && world->turn.freedom != MAY_REVIEW_ALL)
        return (Size){ .is_unchanged = true };

    size.sizing = server->probe_fails ? SIZING_ESTIMATE : SIZING_EXACT;
    if (server->probe_fails)
        size.problem = (Reason){ REASON_PROBE_FAILED, .cause = "no space" };
    size.segment_bytes = size_sub(server->need.pages * page_bytes, below(world, 2) * KiB(8));
    size.memory.huge_pages = server->need.pages ? HUGE_PAGES_TRY : HUGE_PAGES_OFF;
    size.memory.page_bytes = server->need.pool == world->kernel.default_pool ? 0 : page_bytes;
    return size;
}

static void describe(const Server *server, Consumer *consumer)
{
    uid_t uid = server->removed ? SERVER_UID + 1 : SERVER_UID;

    consumer->identity.owner = (Owner){ uid, uid };
    SET(consumer->identity.name, server->name);
    SET(consumer->identity.data_directory, PATH("/srv/%s", server->name));
    consumer->is_managed = !server->removed;
    consumer->exclusion.id = server->removed ? REASON_OTHER_USER : REASON_NONE;
    consumer->has_real_owner = consumer->exists = true;
    consumer->is_unseen = server->unreadable;
    consumer->ran_this_boot = server->has_run;
    consumer->dormancy.id = server->dormant && !server->unreadable ? REASON_NOT_STARTED_AT_BOOT : REASON_NONE;
    consumer->priority = server->priority;
}

static int collect(Source *source, const Host *host, const State *state, const Intent *intent,
                   Consumers *consumers, Error *error)
{
    World *world = world_of(source);

    (void)error;
    EACH_SERVER(server) {
        consumers->any_has_started |= server->has_run;
        if (server->removed && server->is_deleted)
            words_add_format(&consumers->gone, "/srv/%s", server->name);
        if (server->removed && !server->has_stranger)
            continue;
        if (server == world->turn.asked)
            consumers->matches[0] = (Match){ .has_consumer = true, .consumer = consumers->count };

        Consumer *consumer = ADD_TO(*consumers);
        describe(server, consumer);
        AUTO_FREE Pairing *pairing = state_pair(state, consumer, 1);
        if (!intent->occasion->serves_needs || server->removed)
            consumer->size.is_unchanged = true;
        else
            consumer->size = find_size(world, server, pairing->record);
    }
    observe(source, host, consumers);
    return 0;
}

static bool is_server(Source *source, pid_t pid)
{
    const World *world = world_of(source);

    EACH_SERVER(server)
        if (server->pid == pid)
            return true;
    return false;
}

SimulatedSource simulated_source(World *world)
{
    return (SimulatedSource){ { collect, observe, is_server, NULL }, world };
}
