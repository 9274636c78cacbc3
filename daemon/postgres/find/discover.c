/* The clusters that no config names, and the remembered ones that are gone. */
#include "kernel/mounts.h"
#include "postgres/find/steps.h"

/* Anyone can start processes named postgres, and each costs a child to look at. */
#define STRANGERS_MAX 32
#define CONTAINERS_MAX 256

/* A server whose directory is another one in our mount namespace is in a container of some kind too. */
static void add_contained(Look *look, const Candidates *candidates)
{
    size_t left_out = 0;

    FOR_EACH_IN(candidate, *candidates)
        if (candidate->cluster.location.problem == -EXDEV)
            look->postmasters.items[candidate->origin].in_container = true;
    FOR_EACH_IN(postmaster, look->postmasters)
        if (postmaster->in_container && look->contained.count < CONTAINERS_MAX)
            *ADD_TO(look->contained) = *postmaster;
        else
            left_out += postmaster->in_container;
    if (left_out)
        *ADD_TO(look->problems) = reason_make(
            REASON_UNREADABLE, "Check their hugetlb limits by hand, or start them through `hugekeep exec`.",
            "%zu servers in containers were not looked at, since there are more than %d", left_out,
            CONTAINERS_MAX);
}

static bool was_kept_from_looking(const Cluster *cluster)
{
    int problem = cluster->location.problem;

    if (cluster->is_stranger)
        return false;
    return problem == -ETIME || problem == -ECHILD || (problem == -EACCES && geteuid() == 0 && !*tree_root());
}

static void discover_running(Look *look)
{
    CLEANUP(candidates_free) Candidates candidates = { 0 };
    size_t strangers = 0;

    for (size_t i = 0; i < look->postmasters.count; i++) {
        const Postmaster *postmaster = &look->postmasters.items[i];
        if (postmaster->in_container || (postmaster->owner.uid == 0 && !*tree_root()))
            continue;
        bool is_stranger = !is_discovery_user(look->config, postmaster->owner.uid);
        if (is_stranger && ++strangers > STRANGERS_MAX)
            continue;
        *ADD_TO(candidates) = (Candidate){
            { .owner = postmaster->owner,
              .is_stranger = is_stranger,
              .location.usage = { .pid = postmaster->pid,
                                  .touches_huge_pages = postmaster->touches_huge_pages } },
            .has_owner = true,
            .keep = KEEP_IF_RUNNING,
            .origin = i,
        };
    }
    candidates_add(look, &candidates);
    add_contained(look, &candidates);
    FOR_EACH_IN(candidate, candidates)
        if (!candidate->is_kept && was_kept_from_looking(&candidate->cluster))
            *ADD_TO(look->unplaced) = look->postmasters.items[candidate->origin].pid;
}

static void add_from_layout(Candidates *candidates, const char *directory)
{
    Candidate *candidate = ADD_TO(*candidates);
    Cluster *cluster = &candidate->cluster;

    candidate->keep = KEEP_IF_HAS_FILES;
    cluster->debian = layout_debian_name(directory);
    if (cluster->debian) {
        SET(cluster->name, layout_debian_name(directory));
        PRINT(cluster->location.conf, "%s/postgresql.conf", directory);
    } else {
        SET(cluster->location.data_directory, directory);
    }
}

/* Another tree's users need not be known here, so there the files tell whose it is. */
static void add_from_unit(Candidates *candidates, const ServerUnit *unit)
{
    Candidate *candidate = ADD_TO(*candidates);

    candidate->keep = unit->start.is_guess ? KEEP_IF_HAS_OWN_DATA : KEEP_IF_HAS_OWN_FILES;
    candidate->cluster.found_by = unit;
    candidate->has_owner = unit->listed.user.uid && !*tree_root();
    candidate->cluster.owner = unit->listed.user;
    SET(candidate->cluster.location.data_directory, unit->start.data_directory);
}

static bool is_below(const char *path, const Words *directories)
{
    FOR_EACH_IN(directory, *directories)
        if (path_is_below(path, *directory))
            return true;
    return false;
}

/* Its directory has been renamed, and found under the new name. */
static bool was_moved(const Look *look, const Identity *old)
{
    FOR_EACH_IN(cluster, look->clusters)
        if (old->inode && old->inode == cluster->location.inode && old->owner.uid == cluster->owner.uid)
            return true;
    return false;
}

/* Whether a remembered cluster is still to be looked for. One that is known only from a process or a request
 * is forgotten after a whole boot in which it did not run. A Debian cluster is forgotten when its config's
 * directory is, but not merely because the directory above could not be listed. */
static bool is_worth_a_look(const Look *look, const Record *record, const Words *unseen)
{
    const Identity *old = &record->identity;

    if (old->kind != CONSUMER_CLUSTER || !old->data_directory[0])
        return false;
    if (is_below(old->conf, unseen) || is_below(old->data_directory, unseen))
        return true;
    if (old->named_by_conf)
        return false;
    /* A unit that could not be read may have been the one to name it. */
    return !units_are_seen(look) || record->ran || record->ran_last_boot || record->until_usec > now_usec();
}

static Candidate candidate_from(const Record *record)
{
    const Identity *old = &record->identity;
    Candidate candidate = {
        { .owner = old->owner, .debian = old->named_by_conf, .location.version = record->size.version },
        .has_owner = true,
        .keep = KEEP_IF_SAME_OWNER
    };

    SET(candidate.cluster.name, old->named_by_conf ? old->name : "");
    SET(candidate.cluster.location.data_directory, old->data_directory);
    SET(candidate.cluster.location.conf, old->conf);
    SET(candidate.cluster.location.binary, old->binary);
    return candidate;
}

static void discover_remembered(Look *look, const Words *unseen)
{
    CLEANUP(candidates_free) Candidates remembered = { 0 };
    CLEANUP(candidates_free) Candidates replaced = { 0 };

    FOR_EACH_IN(record, look->state->records) {
        const Identity *old = &record->identity;
        if (is_worth_a_look(look, record, unseen) && !was_moved(look, old) &&
            is_discovery_user(look->config, old->owner.uid))
            *ADD_TO(remembered) = candidate_from(record);
    }
    candidates_add(look, &remembered);

    /* Rule 10: with a new owner it is a new cluster, to which nothing that is remembered applies. */
    FOR_EACH_IN(candidate, remembered) {
        if (candidate->is_kept)
            continue;
        Candidate *new = ADD_TO(replaced);
        SET(new->cluster.location.data_directory, candidate->cluster.location.data_directory);
    }
    candidates_add(look, &replaced);
}

/* Running servers come first: they know best where their files are. */
void discover(Look *look)
{
    CLEANUP(words_free) Words directories = { 0 };
    CLEANUP(words_free) Words unseen = { 0 };
    CLEANUP(candidates_free) Candidates candidates = { 0 };

    layouts_scan(look, &directories, &unseen);
    discover_running(look);
    FOR_EACH_IN(directory, directories)
        add_from_layout(&candidates, *directory);
    FOR_EACH_IN(unit, look->units)
        if (unit->start.data_directory[0] && !words_have(&directories, unit->start.data_directory))
            add_from_unit(&candidates, unit);
    candidates_add(look, &candidates);
    discover_remembered(look, &unseen);
    units_note_problems(look);
}

static void check_absence_as_owner(void *result, const void *argument)
{
    const Identity *identity = argument;
    struct stat status;

    child_lock_place(identity->data_directory, identity->owner.uid);
    /* So that the daemon notices if it is made again. */
    child_watch(path_parent(identity->data_directory).text, true);
    *(bool *)result = lstat(TREE_LINK(identity->data_directory), &status) < 0 && errno == ENOENT;
}

/* A directory also seems absent while its disk is not mounted. So it counts as gone only where its path is on
 * the same mount as when it was last seen. */
static bool may_be_gone(const Look *look, const Identity *identity)
{
    const Cluster *found = look_find_directory(look, identity->data_directory, identity->owner.uid);

    if (found && (found->location.exists || found->location.problem < 0 || found->location.postponed))
        return false;
    return identity->mount && identity->mount == mounts_identity_of(identity->data_directory);
}

static Words find_gone(const Look *look)
{
    CLEANUP(children_free) Children children = { 0 };
    AUTO_FREE bool *are_absent = must(calloc(look->state->records.count + 1, sizeof *are_absent));
    Words gone = { 0 };

    for (size_t i = 0; i < look->state->records.count; i++) {
        const Identity *identity = &look->state->records.items[i].identity;
        if (may_be_gone(look, identity))
            *ADD_TO(children) = (Child){ .owner = identity->owner,
                                         .run = check_absence_as_owner,
                                         .argument = identity,
                                         .result = &are_absent[i],
                                         .result_bytes = sizeof(bool),
                                         .patience_usec = HASTY_USEC };
    }
    children_run(children.items, children.count, look->inheritance);
    FOR_EACH_IN(child, children) {
        const Identity *identity = child->argument;
        sanitize_bool(child->result);
        if (child->error == 0 && *(bool *)child->result)
            words_add(&gone, identity->data_directory);
    }
    return gone;
}

/* A copy that was started by hand for a drill is known only from its record. Once it is deleted, nothing will
 * try to start it, so it is no cluster any more. Its record stays until its pages have gone back. */
static bool is_forgotten(const Look *look, const Cluster *cluster)
{
    const Location *location = &cluster->location;
    bool is_named = cluster->configured || cluster->debian || layout_names(location->data_directory) ||
                    units_may_name(look, cluster);

    return !is_named && !location->usage.pid && words_have(&look->gone, location->data_directory);
}

void discover_gone(Look *look)
{
    size_t kept = 0;

    look->gone = find_gone(look);
    /* `release --cluster` may still name it, to have the pages back at once. */
    FOR_EACH_IN(cluster, look->clusters)
        if (!is_forgotten(look, cluster) || look->intent->occasion->releases)
            look->clusters.items[kept++] = *cluster;
    look->clusters.count = kept;
}
