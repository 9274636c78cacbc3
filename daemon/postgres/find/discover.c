#include "base/clock.h"
#include "kernel/mounts.h"
#include "postgres/find/steps.h"

/* Anyone can start processes named postgres, and each costs a child to look at. */
#define STRANGERS_MAX 32
#define CONTAINERS_MAX 256

static Usage usage_from(const Postmaster *postmaster)
{
    return (Usage){ .pid = postmaster->pid, .touches_huge_pages = postmaster->touches_huge_pages };
}

static void add_contained(Survey *survey, const Postmaster *postmasters, size_t count,
                          const Candidates *candidates)
{
    size_t left_out = 0;

    for (size_t i = 0; i < count; i++) {
        /* One whose directory is another in our mount namespace is in a container of some kind too. */
        bool is_contained = postmasters[i].in_container;
        FOR_EACH_IN(candidate, *candidates)
            is_contained |= candidate->cluster.location.problem == -EXDEV && candidate->index == i;
        if (is_contained && survey->contained.count < CONTAINERS_MAX)
            *ADD_TO(survey->contained) = postmasters[i];
        else
            left_out += is_contained;
    }
    if (left_out)
        *ADD_TO(survey->problems) = reason_make(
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

static void discover_running(Survey *survey, const Postmaster *postmasters, size_t count)
{
    CLEANUP(candidates_free) Candidates candidates = { 0 };
    size_t strangers = 0;

    for (size_t i = 0; i < count; i++) {
        const Postmaster *postmaster = &postmasters[i];
        if (postmaster->in_container || (postmaster->owner.uid == 0 && !*tree_root()))
            continue;
        bool is_stranger = !is_discovery_user(survey->config, postmaster->owner.uid);
        if (is_stranger && ++strangers > STRANGERS_MAX)
            continue;
        *ADD_TO(candidates) = (Candidate){
            { .owner = postmaster->owner,
              .is_stranger = is_stranger,
              .location.usage = usage_from(postmaster) },
            .has_owner = true,
            .keep = KEEP_IF_RUNNING,
            .index = i, /* stays for one that is not kept */
        };
    }
    candidates_add(survey, &candidates);
    add_contained(survey, postmasters, count, &candidates);
    FOR_EACH_IN(candidate, candidates)
        if (!candidate->is_kept && was_kept_from_looking(&candidate->cluster))
            *ADD_TO(survey->unplaced) = postmasters[candidate->index].pid;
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
static void add_from_service(Candidates *candidates, const Starter *starter)
{
    Candidate *candidate = ADD_TO(*candidates);

    candidate->keep = KEEP_IF_HAS_OWN_FILES;
    candidate->has_owner = starter->service.user.uid && !*tree_root();
    candidate->cluster.owner = starter->service.user;
    SET(candidate->cluster.location.data_directory, starter->start.data_directory);
}

static bool is_below(const char *path, const Words *directories)
{
    FOR_EACH_IN(directory, *directories)
        if (path_is_below(path, *directory))
            return true;
    return false;
}

static bool was_moved(const Survey *survey, const Identity *old)
{
    FOR_EACH_IN(cluster, survey->clusters)
        if (old->inode && old->inode == cluster->location.inode && old->owner.uid == cluster->owner.uid)
            return true;
    return false;
}

/* A cluster that only a process or a request has told of is forgotten after a boot without it. One of a
 * layout is gone with its directory, but not because that could not be listed. */
static bool is_worth_a_look(const Survey *survey, const Record *record, const Words *unseen)
{
    const Identity *old = &record->identity;

    if (old->kind != CONSUMER_CLUSTER || !old->data_directory[0])
        return false;
    if (is_below(old->conf, unseen) || is_below(old->data_directory, unseen))
        return true;
    if (old->named_by_conf)
        return false;
    /* A service that could not be read may have been the one to name it. */
    return !units_are_seen(survey) || record->ran || record->ran_last_boot || record->until_usec > now_usec();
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

bool discover_again(Survey *survey, const Record *record)
{
    Candidate candidate = candidate_from(record);

    SET(candidate.cluster.name, record->identity.name);
    candidates_add(survey, &(Candidates){ &candidate, 1 });
    return candidate.is_kept;
}

static void discover_remembered(Survey *survey, const Words *unseen)
{
    CLEANUP(candidates_free) Candidates remembered = { 0 };
    CLEANUP(candidates_free) Candidates replaced = { 0 };

    FOR_EACH_IN(record, survey->state->records) {
        const Identity *old = &record->identity;
        if (is_worth_a_look(survey, record, unseen) && !was_moved(survey, old) &&
            is_discovery_user(survey->config, old->owner.uid))
            *ADD_TO(remembered) = candidate_from(record);
    }
    candidates_add(survey, &remembered);

    /* Rule 10: with a new owner it is a new cluster, to which nothing that is remembered applies. */
    FOR_EACH_IN(candidate, remembered) {
        if (candidate->is_kept)
            continue;
        Candidate *new = ADD_TO(replaced);
        SET(new->cluster.location.data_directory, candidate->cluster.location.data_directory);
    }
    candidates_add(survey, &replaced);
}

/* Running servers come first: they know best where their files are. */
void discover(Survey *survey, const Postmaster *postmasters, size_t count)
{
    ScanQuery query = { default_owner(survey->config), survey->skips_late_paths, survey->patience_usec };
    CLEANUP(scan_free) Scan scan = scan_layouts(&query, survey->inheritance);
    CLEANUP(candidates_free) Candidates candidates = { 0 };

    FOR_EACH_IN(problem, scan.problems)
        *ADD_TO(survey->problems) = *problem;
    survey->was_late |= scan.was_late;

    discover_running(survey, postmasters, count);
    FOR_EACH_IN(directory, scan.directories)
        add_from_layout(&candidates, *directory);
    FOR_EACH_IN(starter, survey->starters)
        if (starter->start.data_directory[0] && !words_have(&scan.directories, starter->start.data_directory))
            add_from_service(&candidates, starter);
    candidates_add(survey, &candidates);
    discover_remembered(survey, &scan.unseen);
    units_note_problems(survey);
}

#define PATIENCE_USEC MSEC(500) /* a start may be waiting for this look */

static void look_as_owner(void *result, const void *argument)
{
    const Identity *identity = argument;
    struct stat status;

    child_claim(identity->data_directory, identity->owner.uid);
    *(bool *)result = lstat(TREE(identity->data_directory), &status) < 0 && errno == ENOENT;
}

static bool may_be_gone(const Survey *survey, const Identity *identity)
{
    const Cluster *found = survey_find_directory(survey, identity->data_directory, identity->owner.uid);

    if (found && (found->location.exists || found->location.problem < 0 || found->location.postponed))
        return false;
    return identity->mount && identity->mount == mounts_identity_of(identity->data_directory);
}

Words gone_find(const Survey *survey)
{
    size_t total = survey->state->records.count, count = 0;
    AUTO_FREE Child *children = must(calloc(total + 1, sizeof *children));
    AUTO_FREE bool *are_absent = must(calloc(total + 1, sizeof *are_absent));
    Words gone = { 0 };

    FOR_EACH_IN(record, survey->state->records) {
        if (!may_be_gone(survey, &record->identity))
            continue;
        children[count] = (Child){ .owner = record->identity.owner,
                                   .run = look_as_owner,
                                   .argument = &record->identity,
                                   .result = &are_absent[count],
                                   .result_bytes = sizeof(bool),
                                   .patience_usec = PATIENCE_USEC };
        count++;
    }
    children_run(children, count, survey->inheritance);
    for (size_t i = 0; i < count; i++) {
        sanitize_bool(&are_absent[i]);
        if (children[i].error == 0 && are_absent[i])
            words_add(&gone, ((const Identity *)children[i].argument)->data_directory);
    }
    return gone;
}
