/* One look at the host: its order, and how long it waits. */
#include "postgres/find/steps.h"

Cluster *look_find_name(const Look *look, const char *name)
{
    Cluster *found = NULL;

    FOR_EACH_IN(cluster, look->clusters)
        if (text_equal(cluster->name, name) && (!found || cluster->ours > found->ours))
            found = cluster;
    return found;
}

Cluster *look_find_directory(const Look *look, const char *directory, uid_t preferred_uid)
{
    Cluster *found = NULL;

    FOR_EACH_IN(cluster, look->clusters) {
        if (!text_equal(cluster->location.data_directory, directory))
            continue;
        if (cluster->owner.uid == preferred_uid)
            return cluster;
        if (!found || cluster->ours > found->ours)
            found = cluster;
    }
    return found;
}

void look_free(Look *look)
{
    words_free(&look->awaited_paths);
    free(look->awaited_pids.items);
    free(look->postmasters.items);
    free(look->units.items);
    free(look->clusters.items);
    free(look->contained.items);
    free(look->unplaced.items);
    words_free(&look->gone);
    free(look->problems.items);
    words_free(&look->warnings);
}

bool is_discovery_user(const Config *config, uid_t uid)
{
    Owner user;

    FOR_EACH_IN(name, config->users)
        if (owner_find(*name, &user) == 0 && user.uid == uid)
            return true;
    return false;
}

Owner default_owner(const Config *config)
{
    Owner user;

    FOR_EACH_IN(name, config->users)
        if (owner_find(*name, &user) == 0 && user.uid != 0)
            return user;
    return owner_nobody();
}

/* A request waits only for its own cluster. While a start waits for 15/main, a child at another cluster's
 * dead mount is given up on after a moment, and that cluster keeps its grant. Several requests that come
 * together wait for no cluster at all; one that this costs its answer is asked again alone. */
uint64_t look_patience(const Look *look, bool is_awaited)
{
    const Intent *intent = look->intent;

    if (intent->request_count && !intent->occasion->releases)
        return is_awaited && intent->request_count == 1 ? PATIENT_USEC : HASTY_USEC;
    return intent->is_daemon && intent->occasion->is_status ? BRIEF_USEC : PATIENT_USEC;
}

void look_run_children(Look *look, Child *children, size_t count)
{
    children_run(children, count, look->inheritance);
    FOR_EACH(child, children, count)
        look->was_late |= child->error == -ETIME && !child->is_killed_if_late;
}

/* A cluster that pg_upgrade has replaced is not due to start again. But `pg_upgrade --check` leaves the same
 * mark in it, so it counts as replaced only once a newer cluster of its owner's has had an ordinary start. */
static void retire_if_upgraded(const Look *look, Cluster *old)
{
    if (old->location.upgrade_role != UPGRADE_SOURCE)
        return;
    FOR_EACH_IN(cluster, look->clusters)
        if (cluster->owner.uid == old->owner.uid && cluster->location.version > old->location.version &&
            cluster->location.upgrade_role == UPGRADE_NONE &&
            cluster->location.last_start_usec > old->location.last_start_usec)
            old->is_retired = true;
    if (old->is_retired)
        old->location.dormancy = DORMANT_UPGRADED;
}

/* A directory that keeps one cluster's owner out may hide others, which no one has heard of. */
static void note_closed_directory(Look *look, const Cluster *cluster)
{
    if (!cluster_is_managed(cluster) || !cluster->location.closed_directory[0] || geteuid() != 0)
        return;

    Reason problem =
        closed_directory_problem(cluster->location.closed_directory, owner_name(cluster->owner.uid).text);
    FOR_EACH_IN(known, look->problems)
        if (text_equal(known->remedy, problem.remedy))
            return;
    *ADD_TO(look->problems) = problem;
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp(((const Cluster *)a)->name, ((const Cluster *)b)->name);
}

/* The process was seen, but its child could not follow it to a directory. Some other candidate may have. */
static void note_if_unplaced(Look *look, pid_t pid)
{
    FOR_EACH_IN(cluster, look->clusters)
        if (cluster->location.usage.pid == pid)
            return;
    *ADD_TO(look->problems) =
        reason_make(REASON_UNREADABLE,
                    "Give it a [cluster NAME] section with its `data_directory`. Then run " RUN_APPLY ".",
                    "a server runs as process %d, but its data directory could not be learnt", pid);
}

static void find_postmasters(Look *look)
{
    if (!look->intent->alone)
        look->postmasters.count = postmasters_find(&look->postmasters.items);
    FOR_EACH_IN(postmaster, look->postmasters)
        look->any_runs_on_host |= !postmaster->in_container;
    look->inheritance.is_early_boot =
        look->intent->occasion->is_daemon_start && !look->any_runs_on_host && !state_any_has_run(look->state);
}

int look_run(Look *look, Match *matches, Error *error)
{
    const Intent *intent = look->intent;
    const WhatIf *what_if = look->what_if;
    CLEANUP(words_free) Words directories = { 0 };
    CLEANUP(words_free) Words asked_units = requests_list_units(look);

    find_postmasters(look);
    /* A cluster that is only imagined has no unit. */
    if (what_if->data_directory || !what_if_names_cluster(what_if))
        units_read(look, &asked_units);
    if (what_if_names_cluster(what_if))
        return sections_add_what_if(look, error);

    requests_note_awaited(look);
    if (look->config->discovery)
        discover(look);
    sections_add_named(look);
    /* Before the unnamed keys, which may be about one of these very clusters. */
    requests_add_directories(look, &directories, matches);
    FOR_EACH_IN(cluster, look->clusters)
        retire_if_upgraded(look, cluster);

    /* `apply` and `plan` refuse an ambiguous config. The daemon and `status` have to go on with it. */
    bool is_strict =
        !intent->is_daemon && occasion_is_whole_plan(intent->occasion) && !intent->occasion->is_status;
    int r = sections_add_unnamed(look, is_strict, error);
    if (r < 0)
        return r;
    discover_gone(look);

    FOR_EACH_IN(cluster, look->clusters) {
        note_closed_directory(look, cluster);
        if (!cluster->location.version)
            cluster->location.version = what_if->version;
    }
    FOR_EACH_IN(pid, look->unplaced)
        note_if_unplaced(look, *pid);
    if (look->clusters.count)
        qsort(look->clusters.items, look->clusters.count, sizeof(Cluster), compare_names);
    requests_match(look, &directories, matches);
    return what_if->cluster ? requests_imagine(look, what_if->cluster, error) : 0;
}
