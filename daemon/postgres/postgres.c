#include "postgres/postgres.h"
#include "base/clock.h"
#include "kernel/kernel.h"
#include "kernel/mounts.h"
#include "kernel/proc.h"
#include "postgres/find/find.h"
#include "postgres/size/size.h"

static Reason describe_dormancy(Dormancy dormancy)
{
    static const char *const causes[] = {
        [DORMANT_START_CONF] = "its start.conf does not start it at boot",
        [DORMANT_UNIT] = "its unit is disabled",
        [DORMANT_NO_UNIT] = "no unit or init script starts it, since each names another directory",
        [DORMANT_UPGRADED] = "pg_upgrade has left it behind",
    };

    if (dormancy == AWAKE)
        return (Reason){ 0 };
    return reason_make(REASON_NOT_STARTED_AT_BOOT,
                       "It gets pages when asked for, by its unit or `hugekeep ask --reserve`.", "%s",
                       causes[dormancy]);
}

Consumer describe_cluster(const Survey *survey, const Cluster *cluster)
{
    const Location *location = &cluster->location;
    Consumer consumer = {
        .identity = { CONSUMER_CLUSTER, .owner = cluster->owner, .inode = location->inode,
                      .named_by_conf = cluster->debian, .takes_unnamed = cluster->takes_unnamed },
        .is_managed = cluster_is_managed(cluster),
        .is_configured = cluster->configured,
        .has_real_owner = !cluster->owner_is_guess || is_discovery_user(survey->config, cluster->owner.uid),
        .is_imagined = cluster->is_imagined,
        .exists = location->exists,
        .ran_this_boot = location->started_this_boot || location->usage.pid,
        .may_be_upgraded = location->upgrade_role == UPGRADE_SOURCE,
        .is_replaced = location->dormancy == DORMANT_UPGRADED || location->dormancy == DORMANT_NO_UNIT,
        .dormancy = describe_dormancy(location->dormancy),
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

Reason describe_exclusion(const Cluster *cluster, const Record *record)
{
    const Location *location = &cluster->location;
    const char *place = cluster->config.place;
    bool is_there = location->exists || location->has_conf || location->postponed || location->problem < 0 ||
                    (record && record->existed);

    if (!cluster->ours)
        return reason_make(REASON_OTHER_USER,
                           "For pages, add that user to [discovery] users, or give it a [cluster] section.",
                           "belongs to %s", owner_name(cluster->owner.uid).text);
    if (!cluster->config.enabled)
        return reason_make(REASON_DISABLED, "", "has `enabled = no` (%s)", place);
    if (!is_there && !section_describes_it(&cluster->config))
        return reason_make(REASON_NO_SUCH_CLUSTER,
                           "Check the name, or give its data_directory or shared_buffers. Then run " RUN_APPLY
                           ".",
                           "no such cluster was found (%s)", place ? place : "it was remembered");
    return (Reason){ 0 };
}

void describe_likely_typos(const Survey *survey, const Consumer *consumers, Words *warnings)
{
    const Cluster *unamended = NULL;
    Owner user;

    FOR_EACH_IN(name, survey->config->users)
        if (!text_equal(*name, "postgres") && owner_find(*name, &user) < 0)
            words_add_format(warnings, "[discovery] users: there is no user \"%s\"", *name);
    FOR_EACH_IN(cluster, survey->clusters)
        if (cluster->ours && !cluster->configured)
            unamended = cluster;

    for (size_t i = 0; i < survey->clusters.count; i++) {
        const Cluster *cluster = &survey->clusters.items[i];
        const Consumer *consumer = &consumers[i];
        bool is_planned = consumer->size.sizing != SIZING_NONE || consumer->size.fingerprint;
        if (!cluster->configured || cluster->location.exists || cluster->location.has_conf || !is_planned)
            continue;
        if (cluster->config.data_directory)
            words_add_format(warnings, "%s: no cluster is in %s yet; planning for one to come",
                             cluster->config.place, cluster->config.data_directory);
        else if (unamended)
            words_add_format(warnings, "%s: no cluster is named \"%s\"; planning for one to come, beside %s",
                             cluster->config.place, cluster->name, unamended->name);
    }
}

void describe_unplaced_servers(const Survey *survey, Reasons *problems)
{
    FOR_EACH_IN(pid, survey->unplaced) {
        bool was_found = false;
        FOR_EACH_IN(cluster, survey->clusters)
            was_found |= cluster->location.usage.pid == *pid;
        if (!was_found)
            *ADD_TO(*problems) = reason_make(
                REASON_UNREADABLE,
                "Give it a [cluster NAME] section with its `data_directory`. Then run " RUN_APPLY ".",
                "a server runs as process %d, but its data directory could not be learnt", *pid);
    }
}

/* How long a child has to read a cluster's files. */
#define FULL_USEC SECONDS(5)
#define BRIEF_USEC SECONDS(2) /* while the lock is held, or a client waits for the daemon's status */
#define OTHERS_USEC MSEC(500) /* while someone waits for another cluster */

typedef struct {
    Source source;
    const Config *config;
    const SourceOptions *options;
    Inheritance inheritance;
    Survey survey;
    size_t first; /* the consumer that is the survey's first cluster */
} Postgres;

typedef LIST_OF(Postmaster) Postmasters;

static bool any_runs_on_host(const Postmasters *postmasters)
{
    FOR_EACH_IN(postmaster, *postmasters)
        if (!postmaster->in_container)
            return true;
    return false;
}

/* A request that was refused, or whose cluster did not answer, may have had too little time. */
static bool may_have_suffered(const Survey *survey, const Match *match)
{
    if (match->code < 0)
        return survey->was_late;
    return match->has_consumer && survey->clusters.items[match->consumer].location.problem == -ETIME;
}

static int survey_within(Postgres *postgres, uint64_t patience_usec, const State *state, const Intent *intent,
                         const Postmasters *postmasters, Match *matches, Error *error)
{
    const WhatIf *what_if = &postgres->options->what_if;
    bool is_booting = !any_runs_on_host(postmasters) && !state_any_has_run(state);

    survey_free(&postgres->survey);
    memset(matches, 0, intent->request_count * sizeof *matches);
    postgres->survey = (Survey){ .config = postgres->config,
                                 .state = state,
                                 .inheritance = postgres->inheritance,
                                 .patience_usec = patience_usec,
                                 .skips_late_paths = is_booting && intent->occasion->is_daemon_start,
                                 .reads_as_root = what_if_names_cluster(what_if) };
    if (postgres->options->only_asked) {
        survey_asked(&postgres->survey, intent, matches);
        return 0;
    }
    return survey_run(&postgres->survey, intent, what_if, postmasters->items, postmasters->count, matches,
                      error);
}

/* A request waits only for its own cluster: the first look is a hasty one, and a patient one follows only if
 * that has cost the request its answer. In a batch, it then has to ask again alone. */
static int survey_for(Postgres *postgres, const State *state, const Intent *intent,
                      const Postmasters *postmasters, Match *matches, Error *error)
{
    uint64_t patience_usec = FULL_USEC;

    if (intent->request_count && !intent->occasion->releases)
        patience_usec = OTHERS_USEC;
    else if (intent->is_daemon && intent->occasion->is_status)
        patience_usec = BRIEF_USEC;

    int r = survey_within(postgres, patience_usec, state, intent, postmasters, matches, error);
    if (r < 0 || patience_usec != OTHERS_USEC)
        return r;
    if (intent->request_count == 1 && may_have_suffered(&postgres->survey, matches))
        return survey_within(postgres, FULL_USEC, state, intent, postmasters, matches, error);
    FOR_EACH(match, matches, intent->request_count)
        if (may_have_suffered(&postgres->survey, match))
            match->code = error_set(&match->error, -EAGAIN, "its cluster is slow to answer");
    return 0;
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
            FOR_EACH(other, clusters, limit->is_memory ? count : 0)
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
static void add_containers(const Postgres *postgres, const Host *host, const Intent *intent,
                           Consumers *consumers)
{
    const Survey *survey = &postgres->survey;
    AUTO_FREE Child *children = must(calloc(survey->contained.count + 1, sizeof *children));
    AUTO_FREE Usage *seen = must(calloc(survey->contained.count + 1, sizeof *seen));
    size_t count = 0;

    for (size_t i = 0; i < survey->contained.count; i++) {
        const Postmaster *postmaster = &survey->contained.items[i];
        seen[i].pid = postmaster->pid;
        if (postmaster->touches_huge_pages && !intent->request_count)
            children[count++] = (Child){ .owner = postmaster->owner,
                                         .run = observe_container_as_owner,
                                         .result = &seen[i],
                                         .result_bytes = sizeof seen[i],
                                         .patience_usec = OTHERS_USEC,
                                         .is_killed_if_late = true };
    }
    children_run(children, count, postgres->inheritance);

    for (size_t i = 0; i < survey->contained.count; i++) {
        Container container = { seen[i], CGROUP_NO_LIMIT };
        usage_sanitize(&container.usage);
        container.usage.pid = survey->contained.items[i].pid;
        container.usage.touches_huge_pages = survey->contained.items[i].touches_huge_pages;
        int pool = host_find_pool(host, container.usage.page_bytes);
        if (pool >= 0)
            container.cgroup =
                kernel_real()->cgroup(kernel_real(), container.usage.pid, host->pools[pool].page_bytes);
        *ADD_TO(consumers->containers) = container;
    }
}

static void add_clusters(Postgres *postgres, const Host *host, const State *state, const Intent *intent,
                         Consumers *consumers)
{
    const Survey *survey = &postgres->survey;
    const WhatIf *what_if = &postgres->options->what_if;

    postgres->first = consumers->count;
    FOR_EACH_IN(cluster, survey->clusters) {
        Consumer *consumer = ADD_TO(*consumers);
        *consumer = describe_cluster(survey, cluster);
        take_usage(consumer, &cluster->location, host);
        consumers->any_has_started |= consumer->ran_this_boot;
        if (consumer->usage.pid && intent->occasion->is_status && !intent->request_count) {
            Family family = family_measure(consumer->usage.pid);
            consumer->processes = family.processes;
            consumer->page_table_bytes = family.page_table_bytes;
        }
    }
    if (!survey->clusters.count)
        return;

    Consumer *own = &consumers->items[postgres->first];
    add_up_shared_limits(own, survey->clusters.count, host);
    AUTO_FREE Pairing *pairings = state_pair(state, own, survey->clusters.count);
    for (size_t i = 0; i < survey->clusters.count && !what_if_names_cluster(what_if); i++)
        own[i].exclusion = describe_exclusion(&survey->clusters.items[i],
                                              pairings[i].grant_only ? NULL : pairings[i].record);
    sizing_run(survey, intent, what_if, pairings, own, consumers->matches);
    FOR_EACH(match, consumers->matches, intent->request_count)
        match->consumer += postgres->first;
}

static int collect(Source *source, const Host *host, const State *state, const Intent *intent,
                   Consumers *consumers, Error *error)
{
    Postgres *postgres = (Postgres *)source;
    const Survey *survey = &postgres->survey;
    AUTO_FREE Postmaster *found = NULL;
    bool is_about_one = intent->alone || postgres->options->only_asked;
    Postmasters postmasters = { .count = is_about_one ? 0 : postmasters_find(&found) };

    postmasters.items = found;
    int r = survey_for(postgres, state, intent, &postmasters, consumers->matches, error);
    if (r < 0)
        return r;
    consumers->any_has_started |= any_runs_on_host(&postmasters);
    add_clusters(postgres, host, state, intent, consumers);

    FOR_EACH_IN(problem, survey->problems)
        *ADD_TO(consumers->problems) = *problem;
    describe_unplaced_servers(survey, &consumers->problems);
    FOR_EACH_IN(warning, survey->warnings)
        words_add(&consumers->warnings, *warning);
    add_containers(postgres, host, intent, consumers);
    if (!is_about_one)
        consumers->gone = gone_find(survey);
    /* The answer to a request has no place for these. */
    if (intent->request_count)
        return 0;
    describe_likely_typos(survey, consumers->count ? &consumers->items[postgres->first] : NULL,
                          &consumers->warnings);
    units_describe(survey, consumers);
    return 0;
}

static void observe(Source *source, const Host *host, Consumers *consumers)
{
    Postgres *postgres = (Postgres *)source;
    const Survey *survey = &postgres->survey;
    AUTO_FREE Child *children = must(calloc(survey->clusters.count + 1, sizeof *children));
    AUTO_FREE LocateQuery *queries = must(calloc(survey->clusters.count + 1, sizeof *queries));
    size_t count = 0;

    FOR_EACH_IN(cluster, survey->clusters) {
        Location *location = &cluster->location;
        if (!cluster->ours || !location->data_directory[0] || location->postponed ||
            location->problem == -ETIME)
            continue;
        queries[count] = (LocateQuery){ .uid = cluster->owner.uid };
        children[count] = (Child){ .owner = cluster->owner,
                                   .run = observe_as_owner,
                                   .argument = &queries[count],
                                   .result = location,
                                   .result_bytes = sizeof *location,
                                   .patience_usec = BRIEF_USEC };
        count++;
    }
    children_run(children, count, postgres->inheritance);
    FOR_EACH(child, children, count)
        location_sanitize(child->result, child->error);
    for (size_t i = 0; i < survey->clusters.count; i++)
        take_usage(&consumers->items[postgres->first + i], &survey->clusters.items[i].location, host);
    if (survey->clusters.count)
        add_up_shared_limits(&consumers->items[postgres->first], survey->clusters.count, host);
}

static bool is_server(Source *source, pid_t pid)
{
    (void)source;
    return process_is_postgres(pid);
}

static void finish(Source *source)
{
    Postgres *postgres = (Postgres *)source;

    survey_free(&postgres->survey);
    close_descriptor(&postgres->inheritance.claims_fd);
}

Source *postgres_source(const Config *config, const SourceOptions *options)
{
    Postgres *postgres = must(malloc(sizeof *postgres));
    /* A look at another tree writes nothing there. */
    int claims_fd = *tree_root() ? -1 : claims_open(options->runtime_directory);

    *postgres = (Postgres){ { collect, observe, is_server, finish },
                            config,
                            options,
                            .inheritance = { claims_fd, options->watch_fd ? *options->watch_fd : -1 } };
    return &postgres->source;
}
