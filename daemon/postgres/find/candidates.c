/* Turns candidates into clusters, each counted once. */
#include "postgres/find/steps.h"

/* What a candidate's child is given. */
typedef struct {
    const Look *look;
    Candidate *candidate;
    const char *data_directory, *conf; /* the first that is not root's tells whose it is; "" is left out */
    bool needs_real_owner;             /* it has been located once, as the default owner */
} Search;

typedef LIST_OF(Search) Searches;

void candidates_free(Candidates *candidates)
{
    free(candidates->items);
}

static bool is_same_place(const char *data_directory, const char *conf, const char *other_directory,
                          const char *other_conf)
{
    if (data_directory[0])
        return text_equal(data_directory, other_directory);
    return conf[0] && text_equal(conf, other_conf);
}

/* The cluster that this one has been found as already. Any user's server or unit can name any directory, so
 * the same directory with another owner is another cluster. */
static Cluster *find_twin(const Look *look, const Cluster *new)
{
    FOR_EACH_IN(old, look->clusters)
        if (is_same_place(new->location.data_directory, new->location.conf, old->location.data_directory,
                          old->location.conf) &&
            (old->owner.uid == new->owner.uid || (new->owner_is_guess && (old->ours || *tree_root()))))
            return old;
    return NULL;
}

/* What cannot be looked at is most likely still whose it was. Root if it is not remembered. */
static Owner remembered_owner(const Search *search)
{
    FOR_EACH_IN(record, search->look->state->records)
        if (is_same_place(search->data_directory, search->conf, record->identity.data_directory,
                          record->identity.conf))
            return record->identity.owner;
    return (Owner){ 0 };
}

static Owner find_owner_as_root(const Search *search)
{
    const char *paths[] = { search->data_directory, search->conf };
    Owner remembered = remembered_owner(search);
    /* The owner's own children lock these paths under the owner's uid, so a dead mount collects only one. */
    uid_t likely_uid = remembered.uid ? remembered.uid : default_owner(search->look->config).uid;

    FOR_EACH(path, paths, ARRAY_SIZE(paths)) {
        if (!**path || child_must_postpone(*path))
            continue;
        child_lock_place(*path, likely_uid);
        Owner found = ownership_walk(*path);
        if (found.uid)
            return found;
    }
    return child_must_postpone(paths[0][0] ? paths[0] : paths[1]) ? remembered : (Owner){ 0 };
}

/* The child and its parent each draw the same conclusions from the owner that the child found. */
static void take_owner(const Search *search, Owner found)
{
    const Look *look = search->look;
    Candidate *candidate = search->candidate;
    /* Where root points `plan` at files that only root can write, root reads them. */
    bool is_reader = found.uid || what_if_names_cluster(look->what_if);

    candidate->cluster.owner = is_reader ? found : default_owner(look->config);
    candidate->cluster.owner_is_guess = found.uid == 0;
    candidate->is_refused = candidate->required_uid && candidate->required_uid != found.uid;
}

static bool is_to_locate(const Search *search)
{
    const Cluster *cluster = &search->candidate->cluster;

    if (search->candidate->is_refused || (search->needs_real_owner && cluster->owner_is_guess))
        return false;
    /* A known config proves nothing yet: a copy of the data may be running with it. */
    return !cluster->location.data_directory[0] || !find_twin(search->look, cluster);
}

/* A Child's `run`, for a Location and a Search. */
static void search_in_child(void *location, const void *argument)
{
    const Search *search = argument;
    const Candidate *candidate = search->candidate;

    if (!candidate->has_owner) {
        Owner found = find_owner_as_root(search);
        child_report_owner(found);
        take_owner(search, found);
        child_become(candidate->cluster.owner);
    }
    if (is_to_locate(search))
        locate_as_owner(location, &candidate->cluster);
}

static bool is_awaited(const Search *search)
{
    const Look *look = search->look;
    const Cluster *cluster = &search->candidate->cluster;
    bool found = words_have(&look->awaited_paths, search->data_directory) ||
                 words_have(&look->awaited_paths, search->conf);

    FOR_EACH_IN(pid, look->awaited_pids)
        found |= *pid == cluster->location.usage.pid;
    return found;
}

static uint64_t patience_for(const Search *search)
{
    /* Anyone can start processes named postgres, and is not to hold up a look with them. */
    return search->candidate->cluster.is_stranger ? HASTY_USEC
                                                  : look_patience(search->look, is_awaited(search));
}

static void run_searches(Look *look, const Searches *searches)
{
    CLEANUP(children_free) Children children = { 0 };

    FOR_EACH_IN(search, *searches) {
        Candidate *candidate = search->candidate;
        if (candidate->is_refused || (candidate->has_owner && !is_to_locate(search)))
            continue;
        *ADD_TO(children) = (Child){ .owner = candidate->has_owner ? candidate->cluster.owner : (Owner){ 0 },
                                     .run = search_in_child,
                                     .argument = search,
                                     .result = &candidate->cluster.location,
                                     .result_bytes = sizeof(Location),
                                     .patience_usec = patience_for(search),
                                     .is_killed_if_late = candidate->cluster.is_stranger,
                                     .reported_owner = remembered_owner(search) };
    }
    look_run_children(look, children.items, children.count);

    FOR_EACH_IN(child, children) {
        const Search *search = child->argument;
        location_sanitize(child->result, child->error);
        if (!search->candidate->has_owner)
            take_owner(search, child->reported_owner);
    }
}

/* A config of root's may name a data directory that is a user's. The first child has given up root by the
 * time it reads that, so a second finds that user, and starts over from the candidate as it was given. */
static void search_as_real_owners(Look *look, Candidates *candidates, Candidate *as_given)
{
    Searches searches = { 0 };

    for (size_t i = 0; i < candidates->count; i++) {
        const Cluster *first = &candidates->items[i].cluster;
        if (first->owner_is_guess &&
            !text_equal(first->location.data_directory, as_given[i].cluster.location.data_directory))
            *ADD_TO(searches) = (Search){ look, &as_given[i], first->location.data_directory, "", true };
    }
    run_searches(look, &searches);

    FOR_EACH_IN(search, searches) {
        Cluster *second = &search->candidate->cluster;
        /* It may have hung before it came to read the config. */
        if (second->location.problem == -ETIME)
            SET(second->location.data_directory, search->data_directory);
        if (!second->owner_is_guess)
            candidates->items[search->candidate - as_given].cluster = *second;
    }
    free(searches.items);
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
    case KEEP_IF_HAS_OWN_DATA:
        return location->exists && has_same_owner;
    default:
        return true;
    }
}

static Cluster *add_cluster(Look *look, const Cluster *found)
{
    Cluster *cluster = ADD_TO(look->clusters);

    *cluster = *found;
    cluster->config.enabled = true;
    cluster->ours = cluster->owner_is_guess || is_discovery_user(look->config, cluster->owner.uid) ||
                    (*tree_root() && cluster->owner.uid == geteuid());
    if (!cluster->name[0])
        SET(cluster->name, location_path(&cluster->location));
    units_amend(look, cluster);
    return cluster;
}

void candidates_add(Look *look, Candidates *candidates)
{
    AUTO_FREE Candidate *as_given = must(calloc(candidates->count + 1, sizeof *as_given));
    Searches searches = { 0 };

    for (size_t i = 0; i < candidates->count; i++) {
        const Location *given = &as_given[i].cluster.location;
        as_given[i] = candidates->items[i];
        *ADD_TO(searches) =
            (Search){ look, &candidates->items[i], given->data_directory, given->conf, false };
    }
    run_searches(look, &searches);
    free(searches.items);
    search_as_real_owners(look, candidates, as_given);

    FOR_EACH_IN(candidate, *candidates) {
        const Cluster *found = &candidate->cluster;
        Cluster *cluster = find_twin(look, found);

        if (candidate->is_refused || (!cluster && !is_to_keep(candidate)))
            continue;
        if (!cluster)
            cluster = add_cluster(look, found);
        if (found->debian && !cluster->debian && !cluster->configured)
            SET(cluster->name, found->name);
        cluster->debian |= found->debian;
        candidate->is_kept = true;
        candidate->index = (size_t)(cluster - look->clusters.items);
    }
}
