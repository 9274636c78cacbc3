#include "postgres/find/cluster.h"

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
