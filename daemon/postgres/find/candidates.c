#include "base/clock.h"
#include "child/child.h"
#include "kernel/mounts.h"
#include "postgres/find/steps.h"

#define STRANGERS_USEC MSEC(500) /* anyone can start processes named postgres */

typedef struct {
    const char *paths[2]; /* the first that is not root's counts; "" is left out */
    uid_t likely_uid;     /* to claim a path as the owner's own children do */
} OwnerQuery;

void candidates_free(Candidates *candidates)
{
    free(candidates->items);
}

static void find_owner(void *result, const void *argument)
{
    const OwnerQuery *query = argument;
    Owner *found = result;

    FOR_EACH(path, query->paths, ARRAY_SIZE(query->paths))
        if (**path && found->uid == 0) {
            child_claim(*path, query->likely_uid);
            *found = ownership_walk(*path);
        }
}

static const Record *find_record(const Survey *survey, const Location *location)
{
    FOR_EACH_IN(record, survey->state->records) {
        const Identity *old = &record->identity;
        if (location->data_directory[0] ? text_equal(old->data_directory, location->data_directory)
                                        : location->conf[0] && text_equal(old->conf, location->conf))
            return record;
    }
    return NULL;
}

static uint64_t patience_for(const Survey *survey, const Cluster *cluster)
{
    return cluster->is_stranger ? STRANGERS_USEC : survey->patience_usec;
}

static const char *unless_late(const Survey *survey, const char *path)
{
    return survey->skips_late_paths && !path_is_at_hand(path) ? "" : path;
}

static void take_owner(Survey *survey, Candidate *candidate, const Child *child)
{
    Cluster *cluster = &candidate->cluster;
    const Record *record = find_record(survey, &cluster->location);
    bool is_postponed =
        location_path(&cluster->location) != unless_late(survey, location_path(&cluster->location));
    Owner owner = *(const Owner *)child->result;

    /* What cannot be looked at is most likely still whose it was. */
    if ((child->error < 0 || is_postponed) && record && !owner.uid)
        owner = record->identity.owner;
    if (child->error < 0)
        location_sanitize(&cluster->location, child->error);
    survey->was_late |= child->error == -ETIME;

    candidate->has_owner = true;
    cluster->owner_is_guess = owner.uid == 0;
    cluster->owner = owner.uid || survey->reads_as_root ? owner : default_owner(survey->config);
}

void candidates_find_owners(Survey *survey, Candidates *candidates)
{
    AUTO_FREE Child *children = must(calloc(candidates->count + 1, sizeof *children));
    AUTO_FREE OwnerQuery *queries = must(calloc(candidates->count + 1, sizeof *queries));
    uid_t default_uid = default_owner(survey->config).uid;
    size_t count = 0;

    FOR_EACH_IN(candidate, *candidates) {
        const Location *location = &candidate->cluster.location;
        if (candidate->has_owner)
            continue;
        const Record *record = find_record(survey, location);
        queries[count] = (OwnerQuery){ { unless_late(survey, location->data_directory),
                                         unless_late(survey, location->conf) },
                                       record ? record->identity.owner.uid : default_uid };
        candidate->cluster.owner = (Owner){ 0 };
        children[count] = (Child){ .run = find_owner,
                                   .argument = &queries[count],
                                   .result = &candidate->cluster.owner,
                                   .result_bytes = sizeof(Owner),
                                   .patience_usec = patience_for(survey, &candidate->cluster) };
        count++;
    }
    children_run(children, count, survey->inheritance);

    const Child *child = children;
    FOR_EACH_IN(candidate, *candidates)
        if (!candidate->has_owner)
            take_owner(survey, candidate, child++);
}

/* The owner is part of a cluster's identity, since an owner can claim any directory. */
static Cluster *find_twin(const Survey *survey, const Cluster *new)
{
    const Location *location = &new->location;

    FOR_EACH_IN(old, survey->clusters) {
        bool same_place = location->data_directory[0]
                              ? text_equal(old->location.data_directory, location->data_directory)
                              : location->conf[0] && text_equal(old->location.conf, location->conf);
        if (same_place &&
            (old->owner.uid == new->owner.uid || (new->owner_is_guess && (old->ours || *tree_root()))))
            return old;
    }
    return NULL;
}

static void locate_all(Survey *survey, Candidates *candidates)
{
    AUTO_FREE Child *children = must(calloc(candidates->count + 1, sizeof *children));
    AUTO_FREE LocateQuery *queries = must(calloc(candidates->count + 1, sizeof *queries));
    size_t count = 0;

    FOR_EACH_IN(candidate, *candidates) {
        Cluster *cluster = &candidate->cluster;
        /* A known config proves nothing yet: a copy of the data may be running with it. */
        if (cluster->location.problem < 0 ||
            (cluster->location.data_directory[0] && find_twin(survey, cluster)))
            continue;
        queries[count] = (LocateQuery){ cluster->owner.uid, cluster->is_stranger, survey->skips_late_paths };
        children[count] = (Child){ .owner = cluster->owner,
                                   .run = locate_as_owner,
                                   .argument = &queries[count],
                                   .result = &cluster->location,
                                   .result_bytes = sizeof(Location),
                                   .patience_usec = patience_for(survey, cluster),
                                   .is_killed_if_late = cluster->is_stranger };
        count++;
    }
    children_run(children, count, survey->inheritance);
    FOR_EACH(child, children, count) {
        location_sanitize(child->result, child->error);
        survey->was_late |= child->error == -ETIME && !child->is_killed_if_late;
    }
}

/* A config of root's may name a data directory that is someone's; it is then looked at again, as that user.
 */
static void locate_as_real_owners(Survey *survey, Candidates *candidates, const Candidate *as_given)
{
    CLEANUP(candidates_free) Candidates again = { 0 };

    for (size_t i = 0; i < candidates->count; i++) {
        const Cluster *cluster = &candidates->items[i].cluster;
        if (!cluster->owner_is_guess ||
            text_equal(cluster->location.data_directory, as_given[i].cluster.location.data_directory))
            continue;
        Candidate *copy = ADD_TO(again);
        SET(copy->cluster.location.data_directory, cluster->location.data_directory);
        copy->index = i;
    }
    candidates_find_owners(survey, &again);

    size_t count = 0;
    FOR_EACH_IN(copy, again) {
        Owner owner = copy->cluster.owner;
        if (copy->cluster.owner_is_guess)
            continue;
        again.items[count] = (Candidate){ as_given[copy->index].cluster, .index = copy->index };
        again.items[count].cluster.owner = owner;
        again.items[count++].cluster.owner_is_guess = false;
    }
    again.count = count;
    locate_all(survey, &again);
    FOR_EACH_IN(copy, again)
        candidates->items[copy->index].cluster = copy->cluster;
}

static bool is_to_keep(const Candidate *candidate)
{
    const Location *location = &candidate->cluster.location;
    bool has_same_owner = !location->has_other_owner || geteuid() != 0;

    switch (candidate->keep) {
    case KEEP_IF_RUNNING:
        /* A stranger has had little time. If a section names its cluster, that gets a proper look. */
        if (candidate->cluster.is_stranger && (location->problem == -ETIME || location->problem == -ECHILD))
            return false;
        return location->usage.pid && location->data_directory[0];
    case KEEP_IF_HAS_FILES:
        return location->has_files;
    case KEEP_IF_EXISTS:
        return location->exists || location->problem < 0;
    case KEEP_IF_SAME_OWNER:
        return has_same_owner;
    case KEEP_IF_HAS_OWN_FILES:
        return location->has_files && has_same_owner;
    default:
        return true;
    }
}

static Cluster *add_cluster(Survey *survey, const Cluster *found)
{
    Cluster *cluster = ADD_TO(survey->clusters);

    *cluster = *found;
    cluster->config.enabled = true;
    cluster->ours = cluster->owner_is_guess || is_discovery_user(survey->config, cluster->owner.uid) ||
                    (*tree_root() && cluster->owner.uid == geteuid());
    if (!cluster->name[0])
        SET(cluster->name, location_path(&cluster->location));
    units_amend(survey, cluster);
    return cluster;
}

void candidates_add(Survey *survey, Candidates *candidates)
{
    if (!candidates->count)
        return;
    candidates_find_owners(survey, candidates);

    AUTO_FREE Candidate *as_given = must(calloc(candidates->count, sizeof *as_given));
    memcpy(as_given, candidates->items, candidates->count * sizeof *as_given);
    locate_all(survey, candidates);
    locate_as_real_owners(survey, candidates, as_given);

    FOR_EACH_IN(candidate, *candidates) {
        const Cluster *found = &candidate->cluster;
        Cluster *cluster = find_twin(survey, found);

        if (!cluster && !is_to_keep(candidate))
            continue;
        if (!cluster)
            cluster = add_cluster(survey, found);
        if (found->debian && !cluster->debian && !cluster->configured)
            SET(cluster->name, found->name);
        cluster->debian |= found->debian;
        candidate->is_kept = true;
        candidate->index = (size_t)(cluster - survey->clusters.items);
    }
}
