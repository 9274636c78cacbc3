/* Turns leads (a process, a layout's directory, a memory, a section) into clusters, each counted once. */
#include "base/file.h"
#include "keeper/round.h"
#include "kernel/mounts.h"
#include "postgres/layouts.h"

/* Anyone can start processes named postgres, and each costs a child to look at. */
#define STRANGERS_MAX 32
#define STRANGERS_USEC MSEC(500)

bool is_discovery_user(const Config *config, uid_t uid)
{
    Owner user;

    FOR_EACH(name, config->users.items, config->users.count)
        if (owner_find(*name, &user) == 0 && user.uid == uid)
            return true;
    return false;
}

Owner stand_in(const Config *config)
{
    Owner user;

    FOR_EACH(name, config->users.items, config->users.count)
        if (owner_find(*name, &user) == 0 && user.uid != 0)
            return user;
    return owner_nobody();
}

bool may_reserve(const Config *config, uid_t uid)
{
    if (uid == 0 || uid == geteuid() || is_discovery_user(config, uid))
        return true;

    FOR_EACH(section, config->clusters, config->cluster_count) {
        const char *path = section->data_directory ? section->data_directory : section->postgresql_conf;
        Owner owner = { 0 };
        if (section->user)
            owner_find(section->user, &owner);
        else if (path)
            owner = owner_of_path(path);
        else if (section->name)
            owner = owner_of_path(section->name[0] == '/' ? section->name
                                                          : PATH(DEBIAN_CONF_ROOT "/%s", section->name));
        if (section->enabled && owner.uid == uid)
            return true;
    }
    return false;
}

static bool take_owner_of(const Round *round, Cluster *candidate, const char *path)
{
    bool may_look = path[0] && (!round->skips_late_paths || path_is_at_hand(path));
    Owner owner = may_look ? owner_of_path(path) : (Owner){ 0 };

    candidate->owner_is_guess = owner.uid == 0;
    candidate->owner = owner.uid ? owner : stand_in(round->keeper->config);
    return owner.uid != 0;
}

static void locate(const Round *round, Cluster *candidate, bool owner_is_known)
{
    const Site lead = candidate->site;

    if (!owner_is_known && !take_owner_of(round, candidate, lead.data_directory))
        take_owner_of(round, candidate, lead.conf);
    uint64_t timeout_usec = candidate->is_stranger ? STRANGERS_USEC : LOCATE_TIMEOUT_USEC;
    /* Files that root points `plan` at, and that only root can write, are read as root. */
    if (candidate->owner_is_guess && focus_is_pointed(round->focus))
        candidate->owner = (Owner){ 0 };
    cluster_locate(candidate->owner, round->skips_late_paths, timeout_usec, &candidate->site);

    /* A config of root's may name a data directory that is someone's. */
    Cluster again = *candidate;
    if (candidate->owner_is_guess && !text_equal(candidate->site.data_directory, lead.data_directory) &&
        take_owner_of(round, &again, candidate->site.data_directory)) {
        again.site = lead;
        cluster_locate(again.owner, round->skips_late_paths, timeout_usec, &again.site);
        *candidate = again;
    }
}

/* The owner is part of a cluster's identity, since an owner can claim any directory. */
static Cluster *find_twin(const Round *round, Owner owner, bool owner_is_guess, const char *data_directory)
{
    FOR_EACH(cluster, round->clusters, round->cluster_count)
        if (data_directory[0] && text_equal(cluster->site.data_directory, data_directory) &&
            (cluster->owner.uid == owner.uid || (owner_is_guess && (cluster->ours || *tree_root()))))
            return cluster;
    return NULL;
}

/* Returns the cluster, new or known already; NULL for a process that is no cluster of this host. */
Cluster *candidate_add(Round *round, Cluster *candidate, bool owner_is_known)
{
    bool is_process = candidate->site.usage.pid != 0;

    locate(round, candidate, owner_is_known);
    if (is_process && (!candidate->site.usage.pid || !candidate->site.data_directory[0]))
        return NULL;

    Cluster *cluster =
        find_twin(round, candidate->owner, candidate->owner_is_guess, candidate->site.data_directory);
    if (cluster) {
        if (candidate->debian && !cluster->debian)
            SET(cluster->name, candidate->name);
        cluster->debian |= candidate->debian;
        return cluster;
    }

    cluster = APPEND(round->clusters, round->cluster_count);
    *cluster = *candidate;
    cluster->record = NO_RECORD;
    cluster->config.enabled = true;
    cluster->ours = cluster->owner_is_guess || is_discovery_user(round->keeper->config, cluster->owner.uid) ||
                    (*tree_root() && cluster->owner.uid == geteuid());
    if (!cluster->name[0])
        SET(cluster->name,
            cluster->site.data_directory[0] ? cluster->site.data_directory : cluster->site.conf);
    return cluster;
}

static void discover_running(Round *round)
{
    AUTO_FREE Postmaster *found = NULL;
    size_t count = postmasters_find(&found), strangers = 0;
    uint64_t strangers_usec = 0;

    FOR_EACH(postmaster, found, count) {
        Cluster candidate = { .owner = postmaster->owner, .site.usage.pid = postmaster->pid };
        if (!postmaster->in_container) {
            if (postmaster->owner.uid == 0 && !*tree_root())
                continue;
            candidate.is_stranger = !is_discovery_user(round->keeper->config, postmaster->owner.uid);
            if (candidate.is_stranger && (++strangers > STRANGERS_MAX || strangers_usec > STRANGERS_USEC))
                continue;
            uint64_t start_usec = now_usec();
            candidate_add(round, &candidate, true);
            strangers_usec += candidate.is_stranger ? now_usec() - start_usec : 0;
        }
        if ((postmaster->in_container || candidate.site.problem == -EXDEV) &&
            round->contained_count < STRANGERS_MAX)
            *APPEND(round->contained, round->contained_count) = *postmaster;
    }
}

static void add_from_layout(Round *round, const char *directory, const Owner *owner)
{
    Cluster candidate = { .debian = layout_debian_name(directory), .owner = owner ? *owner : (Owner){ 0 } };

    if (candidate.debian) {
        SET(candidate.name, layout_debian_name(directory));
        PRINT(candidate.site.conf, "%s/postgresql.conf", directory);
    } else {
        SET(candidate.site.data_directory, directory);
    }
    candidate_add(round, &candidate, owner && !*tree_root());
}

static void discover_layouts(Round *round)
{
    const Config *config = round->keeper->config;
    CLEANUP(words_free) Words taken = { 0 };
    CLEANUP(words_free) Words others = { 0 };

    for (size_t i = 0; i < MAX(config->users.count, 1); i++) {
        CLEANUP(words_free) Words own = { 0 };
        Owner user = owner_nobody();
        /* With no such user, the clusters are still listed. */
        if ((!config->users.count || owner_find(config->users.items[i], &user) < 0) && i > 0)
            continue;
        if (user.uid == 0)
            user = owner_nobody();
        layouts_scan(user, round->skips_late_paths, round->keeper->watch_fd, &own, &others);
        FOR_EACH(directory, own.items, own.count) {
            if (!words_have(&taken, *directory))
                add_from_layout(round, *directory, geteuid() == 0 ? &user : NULL);
            words_add(&taken, *directory);
        }
    }
    FOR_EACH(directory, others.items, others.count) {
        if (!words_have(&taken, *directory))
            add_from_layout(round, *directory, NULL);
        words_add(&taken, *directory);
    }
}

static void discover_remembered(Round *round)
{
    FOR_EACH(record, round->state.records, round->state.count) {
        bool is_recent = record->ran || record->ran_last_boot || record->until_usec > round->now_usec;
        if (record->kind != DEMAND_CLUSTER || record->debian || !is_recent || !record->data_directory[0] ||
            find_twin(round, record->owner, false, record->data_directory))
            continue;

        Cluster candidate = { .owner = record->owner, .site.version = record->size.version };
        SET(candidate.site.data_directory, record->data_directory);
        SET(candidate.site.conf, record->conf);
        SET(candidate.site.binary, record->binary);
        bool was_moved = false;
        FOR_EACH(cluster, round->clusters, round->cluster_count)
            was_moved |= cluster_was_moved(cluster, record);
        if (was_moved || !is_discovery_user(round->keeper->config, record->owner.uid))
            continue;
        size_t count = round->cluster_count;
        candidate_add(round, &candidate, true);
        if (geteuid() != 0 || !candidate.site.has_other_owner)
            continue;

        /* With a new owner it is a new cluster, to which nothing that is remembered applies. */
        round->cluster_count = count;
        candidate = (Cluster){ 0 };
        SET(candidate.site.data_directory, record->data_directory);
        candidate_add(round, &candidate, false);
    }
}

/* Running servers come first: they know best where their files are. */
void discover(Round *round)
{
    discover_running(round);
    discover_layouts(round);
    discover_remembered(round);
}
