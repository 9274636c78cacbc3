#include "postgres/find/describe.h"

#include "kernel/mounts.h"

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
