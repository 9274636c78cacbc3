#include "postgres/find/steps.h"

Cluster *survey_find_name(const Survey *survey, const char *name)
{
    Cluster *found = NULL;

    FOR_EACH_IN(cluster, survey->clusters)
        if (text_equal(cluster->name, name) && (!found || cluster->ours > found->ours))
            found = cluster;
    return found;
}

Cluster *survey_find_directory(const Survey *survey, const char *directory, uid_t preferred_uid)
{
    Cluster *found = NULL;

    FOR_EACH_IN(cluster, survey->clusters) {
        if (!text_equal(cluster->location.data_directory, directory))
            continue;
        if (cluster->owner.uid == preferred_uid)
            return cluster;
        if (!found || cluster->ours > found->ours)
            found = cluster;
    }
    return found;
}

void survey_remove(Survey *survey, Cluster *cluster)
{
    survey->clusters.count--;
    memmove(cluster, cluster + 1,
            (size_t)(survey->clusters.items + survey->clusters.count - cluster) * sizeof *cluster);
}

void survey_free(Survey *survey)
{
    free(survey->starters.items);
    free(survey->clusters.items);
    free(survey->contained.items);
    free(survey->unplaced.items);
    free(survey->problems.items);
    words_free(&survey->warnings);
    *survey = (Survey){ 0 };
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

/* `pg_upgrade --check` leaves the same mark as an upgrade. Only a successor that has run since tells them
 * apart. */
static void retire_if_upgraded(const Survey *survey, Cluster *old)
{
    if (old->location.upgrade_role != UPGRADE_SOURCE)
        return;
    FOR_EACH_IN(cluster, survey->clusters)
        if (cluster->owner.uid == old->owner.uid && cluster->location.version > old->location.version &&
            cluster->location.upgrade_role == UPGRADE_NONE &&
            cluster->location.last_start_usec > old->location.last_start_usec)
            old->location.dormancy = DORMANT_UPGRADED;
}

/* A directory that keeps one cluster's owner out may hide others, which no one has heard of. */
static void note_closed_directory(Survey *survey, const Cluster *cluster)
{
    if (!cluster_is_managed(cluster) || !cluster->location.closed_directory[0] || geteuid() != 0)
        return;

    Reason problem =
        scan_closed_directory(cluster->location.closed_directory, owner_name(cluster->owner.uid).text);
    FOR_EACH_IN(known, survey->problems)
        if (text_equal(known->remedy, problem.remedy))
            return;
    *ADD_TO(survey->problems) = problem;
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp(((const Cluster *)a)->name, ((const Cluster *)b)->name);
}

int survey_run(Survey *survey, const Intent *intent, const WhatIf *what_if, const Postmaster *postmasters,
               size_t count, Match *matches, Error *error)
{
    CLEANUP(words_free) Words directories = { 0 };
    CLEANUP(words_free) Words units = requests_list_units(survey, intent);

    /* A cluster that is only imagined has no unit. */
    if (what_if->data_directory || !what_if_names_cluster(what_if))
        units_read(survey, &units, false);
    if (what_if_names_cluster(what_if))
        return sections_add_what_if(survey, what_if, error);

    if (survey->config->discovery)
        discover(survey, postmasters, count);
    sections_add_named(survey);
    /* Before the unnamed keys, which may be about one of these very clusters. */
    requests_add_directories(survey, intent, &directories, matches);
    FOR_EACH_IN(cluster, survey->clusters)
        retire_if_upgraded(survey, cluster);

    /* A command refuses a config that the daemon has to live with. */
    bool is_strict =
        !intent->is_daemon && occasion_is_whole_plan(intent->occasion) && !intent->occasion->is_status;
    int r = sections_add_unnamed(survey, is_strict, error);
    if (r < 0)
        return r;

    FOR_EACH_IN(cluster, survey->clusters) {
        note_closed_directory(survey, cluster);
        if (!cluster->location.version)
            cluster->location.version = what_if->version;
    }
    if (survey->clusters.count)
        qsort(survey->clusters.items, survey->clusters.count, sizeof(Cluster), compare_names);
    requests_match(survey, intent, &directories, matches);
    return what_if->cluster ? requests_imagine(survey, what_if->cluster, error) : 0;
}

void survey_asked(Survey *survey, const Intent *intent, Match *match)
{
    CLEANUP(words_free) Words units = requests_list_units(survey, intent);

    units_read(survey, &units, units.count > 0);
    const Record *record = requests_find_record(survey, intent->requests);
    if (!record || !discover_again(survey, record)) {
        match->code = error_set(&match->error, -ESRCH, "that cluster is not in this boot's account");
        return;
    }
    sections_amend(survey->config, survey->clusters.items, &(WhatIf){ 0 });
    *match = (Match){ .has_consumer = true };
}
