#include "postgres/postgres.h"

#include "kernel/kernel.h"
#include "kernel/mounts.h"
#include "kernel/proc.h"
#include "postgres/find/find.h"
#include "postgres/size/size.h"

typedef struct {
    Source source;
    Look look;
    size_t first; /* the consumer that is the look's first cluster */
} Postgres;

static Reason describe_dormancy(const char *name, Dormancy dormancy)
{
    static const char *const causes[] = {
        [DORMANT_START_CONF] = "its start.conf does not start it at boot",
        [DORMANT_UNIT] = "its unit is disabled",
        [DORMANT_NO_UNIT] = "no unit or init script starts it, since each names another directory",
        [DORMANT_UPGRADED] = "pg_upgrade has left it behind",
    };

    if (dormancy == AWAKE)
        return (Reason){ 0 };
    /* After pg_upgrade --link, to start it would corrupt the new cluster. */
    if (dormancy == DORMANT_UPGRADED)
        return reason_make(REASON_NOT_STARTED_AT_BOOT, "No pages are set aside for it.", "%s",
                           causes[dormancy]);
    return reason_on_request(REASON_NOT_STARTED_AT_BOOT, name, causes[dormancy]);
}

/* A restart of Patroni's unit would cause a failover, so a member gets no command. */
static Restart describe_restart(const Cluster *cluster)
{
    const char *slash = strchr(cluster->name, '/');
    Message command = { "" };
    Restart restart = { 0 };

    if (cluster->location.patroni)
        return restart;
    if (cluster->unit && cluster->unit->listed.is_enabled) {
        command = message_format("systemctl restart %s", path_quote(cluster->unit->listed.name).text);
        restart.asks = cluster->unit->start.asks;
    } else if (cluster->debian && slash &&
               text_after(cluster->location.conf, PATH(DEBIAN_CONF_ROOT "/%s/", cluster->name))) {
        Message major = message_format("%.*s", (int)(slash - cluster->name), cluster->name);
        if (systemd_is_running()) {
            command = message_format("systemctl restart %s",
                                     path_quote(MESSAGE("postgresql@%s-%s", major.text, slash + 1)).text);
            restart.asks = unit_path_has_our_drop_in("postgresql@.service");
        } else {
            command = message_format("pg_ctlcluster %s %s restart", path_quote(major.text).text,
                                     path_quote(slash + 1).text);
        }
    }
    if (strlen(command.text) < sizeof restart.command)
        SET(restart.command, command.text);
    return restart;
}

/* All but its size, its usage, and what depends on its record. */
static Consumer describe_cluster(const Look *look, const Cluster *cluster)
{
    const Location *location = &cluster->location;
    bool has_never_started =
        !location->last_start_usec && !location->usage.pid && location->problem == 0 && !location->postponed;
    Consumer consumer = {
        .identity = { CONSUMER_CLUSTER, .owner = cluster->owner, .inode = location->inode,
                      .named_by_conf = cluster->debian, .takes_unnamed = cluster->takes_unnamed },
        .is_managed = cluster_is_managed(cluster),
        .is_configured = cluster->configured,
        .has_real_owner = !cluster->owner_is_guess || is_discovery_user(look->config, cluster->owner.uid),
        .is_imagined = cluster->is_imagined,
        .exists = location->exists,
        .ran_this_boot = location->started_this_boot || location->usage.pid,
        .is_new = has_never_started || location->upgrade_role == UPGRADE_TARGET,
        .may_be_upgraded = location->upgrade_role == UPGRADE_SOURCE,
        .is_retired = cluster->is_retired,
        .is_replaced = location->dormancy == DORMANT_UPGRADED || location->dormancy == DORMANT_NO_UNIT,
        .dormancy = describe_dormancy(cluster->name, location->dormancy),
        .is_start_unknown = cluster->is_start_unknown,
        .restart = describe_restart(cluster),
        .priority = cluster->config.priority,
        .extra_bytes = cluster->config.extension_overhead_bytes,
    };

    if (location->exists)
        consumer.identity.mount = mounts_identity_of(location->data_directory);
    SET(consumer.identity.name, cluster->name);
    SET(consumer.identity.data_directory, location->data_directory);
    SET(consumer.identity.conf, location->conf);
    SET(consumer.identity.binary, location->binary);
    return consumer;
}

static bool section_describes_it(const ClusterConfig *config)
{
    return config->shared_buffers_bytes || config->options.count || config->postgres ||
           config->data_directory || config->postgresql_conf;
}

/* Why it gets no pages even if it asks. `record` may be NULL. */
static Reason describe_exclusion(const Cluster *cluster, const Record *record)
{
    const Location *location = &cluster->location;
    const char *place = cluster->config.place;
    bool is_there = location->exists || location->has_conf || location->postponed || location->problem < 0 ||
                    (record && record->existed);

    if (!cluster->ours)
        return reason_make(REASON_OTHER_USER,
                           "hugekeep does not serve that user's clusters. To change that, add the user to "
                           "`users` under [discovery] in hugekeep.conf, and run " RUN_APPLY ".",
                           "belongs to %s, who is not among the [discovery] users",
                           owner_name(cluster->owner.uid).text);
    if (!cluster->config.enabled)
        return reason_make(REASON_DISABLED, "", "gets no pages, since its section has `enabled = no` (%s)",
                           place);
    if (!is_there && !section_describes_it(&cluster->config))
        return reason_make(REASON_NO_SUCH_CLUSTER,
                           "Correct the name, or add `data_directory =` to that section; for a cluster that "
                           "is yet to be made, add `shared_buffers =`. Then run " RUN_APPLY ".",
                           "no such cluster was found (%s)", place ? place : "it was remembered");
    return (Reason){ 0 };
}

/* A cluster may be planned for before it exists, but a typo looks just the same. `consumers` are sized, and
 * follow the look's clusters. */
static void describe_likely_typos(const Look *look, const Consumer *consumers, Words *warnings)
{
    const Cluster *unamended = NULL;
    Owner user;

    FOR_EACH_IN(name, look->config->users)
        if (!text_equal(*name, "postgres") && owner_find(*name, &user) < 0)
            words_add_format(warnings,
                             "[discovery] users: there is no user \"%s\"; correct the name in hugekeep.conf",
                             *name);
    FOR_EACH_IN(cluster, look->clusters)
        if (cluster->ours && !cluster->configured)
            unamended = cluster;

    for (size_t i = 0; i < look->clusters.count; i++) {
        const Cluster *cluster = &look->clusters.items[i];
        const Consumer *consumer = &consumers[i];
        bool is_planned = consumer->size.sizing != SIZING_NONE || consumer->size.fingerprint;
        if (!cluster->configured || cluster->location.exists || cluster->location.has_conf || !is_planned)
            continue;
        if (cluster->config.data_directory)
            words_add_format(warnings,
                             "%s: no cluster is in %s yet; planning for one to come. If one should be there, "
                             "correct the path",
                             cluster->config.place, cluster->config.data_directory);
        else if (unamended)
            words_add_format(warnings,
                             "%s: no cluster is named \"%s\"; planning for one to come. If you meant %s, put "
                             "that name in the section's heading",
                             cluster->config.place, cluster->name, unamended->name);
    }
}

static void take_usage(Consumer *consumer, const Location *location, const Host *host)
{
    Kernel *kernel = kernel_real();

    consumer->usage = location->usage;
    consumer->is_unseen = location->problem < 0 || location->postponed;
    for (size_t p = 0; p < host->pool_count; p++) {
        consumer->cgroups[p] = CGROUP_NO_LIMIT;
        if (location->usage.pid)
            consumer->cgroups[p] = kernel->cgroup(kernel, location->usage.pid, host->pools[p].page_bytes);
    }
}

/* memory.max is charged only as pages are touched, and servers that share one will touch all of theirs. */
static void add_up_shared_limits(Consumer *clusters, size_t count, const Host *host)
{
    FOR_EACH(cluster, clusters, count)
        for (size_t p = 0; p < host->pool_count; p++) {
            CgroupLimit *limit = &cluster->cgroups[p];
            uint64_t mapped_bytes = 0;
            if (!limit->is_memory)
                continue;
            FOR_EACH(other, clusters, count)
                if (text_equal(other->cgroups[p].file, limit->file))
                    mapped_bytes = size_add(mapped_bytes, other->usage.huge_bytes);
            if (mapped_bytes <= limit->used_bytes)
                continue;
            limit->used_bytes = mapped_bytes;
            limit->room_bytes = size_sub(limit->limit_bytes, mapped_bytes);
        }
}

static void observe_container_as_owner(void *result, const void *argument)
{
    Usage *usage = result;

    (void)argument;
    *usage = usage_of_process(usage->pid);
}

/* Only a server that is on huge pages has mappings worth a child, and only where no request waits. */
static void add_containers(const Look *look, const Host *host, Consumers *consumers)
{
    CLEANUP(children_free) Children children = { 0 };
    AUTO_FREE Usage *seen = must(calloc(look->contained.count + 1, sizeof *seen));

    for (size_t i = 0; i < look->contained.count; i++) {
        const Postmaster *postmaster = &look->contained.items[i];
        seen[i].pid = postmaster->pid;
        if (postmaster->touches_huge_pages && !look->intent->request_count)
            *ADD_TO(children) = (Child){ .owner = postmaster->owner,
                                         .run = observe_container_as_owner,
                                         .result = &seen[i],
                                         .result_bytes = sizeof seen[i],
                                         .patience_usec = HASTY_USEC,
                                         .is_killed_if_late = true };
    }
    children_run(children.items, children.count, look->inheritance);

    for (size_t i = 0; i < look->contained.count; i++) {
        Container container = { seen[i], CGROUP_NO_LIMIT };
        usage_sanitize(&container.usage);
        container.usage.pid = look->contained.items[i].pid;
        container.usage.touches_huge_pages = look->contained.items[i].touches_huge_pages;
        int pool = host_find_pool(host, container.usage.page_bytes);
        if (pool >= 0)
            container.cgroup =
                kernel_real()->cgroup(kernel_real(), container.usage.pid, host->pools[pool].page_bytes);
        *ADD_TO(consumers->containers) = container;
    }
}

static void add_clusters(Postgres *postgres, const Host *host, Consumers *consumers)
{
    const Look *look = &postgres->look;
    const Intent *intent = look->intent;

    postgres->first = consumers->count;
    FOR_EACH_IN(cluster, look->clusters) {
        Consumer *consumer = ADD_TO(*consumers);
        *consumer = describe_cluster(look, cluster);
        take_usage(consumer, &cluster->location, host);
        consumers->any_has_started |= consumer->ran_this_boot;
        if (consumer->usage.pid && intent->occasion->is_status && !intent->request_count) {
            Family family = family_measure(consumer->usage.pid);
            consumer->processes = family.processes;
            consumer->page_table_bytes = family.page_table_bytes;
        }
    }
    if (!look->clusters.count)
        return;

    Consumer *own = &consumers->items[postgres->first];
    add_up_shared_limits(own, look->clusters.count, host);
    AUTO_FREE Pairing *pairings = state_pair(look->state, own, look->clusters.count);
    if (!what_if_names_cluster(look->what_if))
        for (size_t i = 0; i < look->clusters.count; i++)
            own[i].exclusion = describe_exclusion(&look->clusters.items[i],
                                                  pairings[i].grant_only ? NULL : pairings[i].record);
    size_clusters(look, pairings, own, consumers->matches);
    FOR_EACH(match, consumers->matches, intent->request_count)
        match->consumer += postgres->first;
}

static int collect(Source *source, const Host *host, const State *state, const Intent *intent,
                   Consumers *consumers, Error *error)
{
    Postgres *postgres = (Postgres *)source;
    Look *look = &postgres->look;

    look->state = state;
    look->intent = intent;
    int r = look_run(look, consumers->matches, error);
    if (r < 0)
        return r;
    consumers->any_has_started |= look->any_runs_on_host;
    consumers->awaits_cluster = units_await_member(look);
    add_clusters(postgres, host, consumers);

    FOR_EACH_IN(problem, look->problems)
        *ADD_TO(consumers->problems) = *problem;
    words_add_all(&consumers->warnings, &look->warnings);
    add_containers(look, host, consumers);
    consumers->gone = TAKE(look->gone, (Words){ 0 });
    /* The answer to a request has no place for these. */
    if (intent->request_count)
        return 0;
    describe_likely_typos(look, consumers->count ? &consumers->items[postgres->first] : NULL,
                          &consumers->warnings);
    units_describe(look, consumers);
    return 0;
}

static void observe(Source *source, const Host *host, Consumers *consumers)
{
    Postgres *postgres = (Postgres *)source;
    Look *look = &postgres->look;

    look_observe(look);
    for (size_t i = 0; i < look->clusters.count; i++)
        take_usage(&consumers->items[postgres->first + i], &look->clusters.items[i].location, host);
    if (look->clusters.count)
        add_up_shared_limits(&consumers->items[postgres->first], look->clusters.count, host);
}

static bool is_server(Source *source, pid_t pid)
{
    (void)source;
    return process_is_postgres(pid);
}

static void finish(Source *source)
{
    Postgres *postgres = (Postgres *)source;

    look_free(&postgres->look);
    close_descriptor(&postgres->look.inheritance.locks_fd);
}

Source *postgres_source(const Config *config, const SourceOptions *options)
{
    Postgres *postgres = must(malloc(sizeof *postgres));
    /* A look at another tree writes nothing there. */
    int locks_fd = *tree_root() ? -1 : children_open_locks(options->runtime_directory);
    Inheritance inheritance = { .locks_fd = locks_fd,
                                .watch_fd = options->watch_fd ? *options->watch_fd : -1 };

    *postgres = (Postgres){ .source = { collect, observe, is_server, finish },
                            .look = { config, &options->what_if, .inheritance = inheritance } };
    return &postgres->source;
}
