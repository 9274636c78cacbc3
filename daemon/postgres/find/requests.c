#include "postgres/find/steps.h"

#define REFUSE(match, ...) ((match)->code = error_set(&(match)->error, __VA_ARGS__))

bool may_reserve(const Survey *survey, uid_t uid)
{
    if (caller_is_administrator(uid) || is_discovery_user(survey->config, uid))
        return true;
    FOR_EACH_IN(cluster, survey->clusters)
        if (cluster->configured && cluster->config.enabled && !cluster->owner_is_guess &&
            cluster->owner.uid == uid)
            return true;
    return false;
}

/* An instance's name goes into the paths that its unit reads, so not everyone may make one up. */
Words requests_list_units(const Survey *survey, const Intent *intent)
{
    Words units = { 0 };
    UnitName name;

    FOR_EACH(request, intent->requests, intent->request_count) {
        if (!unit_name_parse(request->cluster, &name) || !may_reserve(survey, request->caller.uid))
            continue;
        AUTO_FREE char *as_path = unit_expand_specifiers("%I", request->cluster);
        if (!strstr(as_path, ".."))
            words_add(&units, request->cluster);
    }
    return units;
}

/* The one that it gives, or that of the unit which it names; else "". */
static const char *asked_directory(const Survey *survey, const Request *request)
{
    const char *started = request->data_directory[0] ? NULL : units_find_directory(survey, request->cluster);
    return started ? started : request->data_directory;
}

/* False if the directory is known already, or is not to be looked at. */
static bool needs_a_look(const Survey *survey, const Request *request, Match *match)
{
    const char *directory = asked_directory(survey, request);

    if (!directory[0] || survey_find_directory(survey, directory, request->caller.uid))
        return false;
    if (directory[0] != '/')
        REFUSE(match, -EINVAL, "the data directory \"%s\" is not an absolute path", directory);
    else if (!may_reserve(survey, request->caller.uid))
        REFUSE(match, -EPERM, "%s is no known cluster, and only those who may reserve can have it looked at",
               directory);
    return match->code == 0;
}

void requests_add_directories(Survey *survey, const Intent *intent, Words *directories, Match *matches)
{
    CLEANUP(candidates_free) Candidates unknown = { 0 };
    CLEANUP(candidates_free) Candidates allowed = { 0 };
    AUTO_FREE size_t *asked_by = must(calloc(intent->request_count + 1, sizeof *asked_by));

    for (size_t r = 0; r < intent->request_count; r++) {
        words_add(directories, asked_directory(survey, &intent->requests[r]));
        if (!needs_a_look(survey, &intent->requests[r], &matches[r]))
            continue;
        Candidate *candidate = ADD_TO(unknown);
        *candidate = (Candidate){ .keep = KEEP_IF_EXISTS, .index = r };
        SET(candidate->cluster.location.data_directory, directories->items[r]);
    }
    candidates_find_owners(survey, &unknown);

    FOR_EACH_IN(candidate, unknown) {
        const Cluster *cluster = &candidate->cluster;
        size_t r = candidate->index;
        uid_t uid = intent->requests[r].caller.uid;
        if (!caller_is_administrator(uid) && (cluster->owner_is_guess || cluster->owner.uid != uid)) {
            REFUSE(&matches[r], -EPERM, "%s is not a directory of %s's", directories->items[r],
                   owner_name(uid).text);
            continue;
        }
        asked_by[allowed.count] = r;
        *ADD_TO(allowed) = *candidate;
    }
    candidates_add(survey, &allowed);

    for (size_t i = 0; i < allowed.count; i++) {
        char **directory = &directories->items[asked_by[i]];
        if (!allowed.items[i].is_kept) {
            REFUSE(&matches[asked_by[i]], -ESRCH, "%s is not a PostgreSQL data directory", *directory);
            continue;
        }
        free(*directory);
        *directory = text_copy(survey->clusters.items[allowed.items[i].index].location.data_directory);
    }
}

const Record *requests_find_record(const Survey *survey, const Request *request)
{
    const char *directory = asked_directory(survey, request);
    const char *wanted = directory[0] ? directory : request->cluster;
    Path debian = layout_name_of_instance(wanted);
    Path conf = path_format(DEBIAN_CONF_ROOT "/%s/postgresql.conf", debian.text);

    FOR_EACH_IN(record, survey->state->records) {
        const Identity *known = &record->identity;
        if (known->kind == CONSUMER_CLUSTER &&
            (text_equal(known->name, wanted) || text_equal(known->data_directory, wanted) ||
             text_equal(known->conf, conf.text)))
            return record;
    }
    return NULL;
}

/* Also by its data directory, and by Debian's name or unit instance ("15-main") where a section renamed it.
 */
static const Cluster *find_by_any_name(const Survey *survey, const Request *request)
{
    const char *name = request->cluster;
    const Cluster *found = survey_find_name(survey, name);

    if (found)
        return found;
    if (name[0] == '/')
        return survey_find_directory(survey, name, request->caller.uid);

    Path debian = layout_name_of_instance(name);
    FOR_EACH_IN(cluster, survey->clusters)
        if (cluster->configured &&
            text_equal(cluster->location.conf, PATH(DEBIAN_CONF_ROOT "/%s/postgresql.conf", debian.text)))
            return cluster;
    return survey_find_name(survey, debian.text);
}

static const Cluster *find_callers_own(const Survey *survey, const Caller *caller)
{
    FOR_EACH_IN(cluster, survey->clusters)
        if (caller->pid && cluster->location.usage.pid == caller->pid && cluster->owner.uid == caller->uid &&
            cluster_is_managed(cluster))
            return cluster;
    return NULL;
}

static void match_request(const Survey *survey, const Request *request, const char *directory, bool reserves,
                          Match *match)
{
    uid_t uid = request->caller.uid;
    const Cluster *cluster;

    if (reserves && !may_reserve(survey, uid)) {
        REFUSE(match, -EPERM,
               "%s may not reserve: only root, [discovery] users and the owners of configured clusters may",
               owner_name(uid).text);
        return;
    }
    if (match->code < 0)
        return;

    bool names_cluster = directory[0] || request->cluster[0];
    if (!names_cluster)
        cluster = find_callers_own(survey, &request->caller);
    else if (directory[0])
        cluster = survey_find_directory(survey, directory, uid);
    else
        cluster = find_by_any_name(survey, request);

    if (!cluster && names_cluster)
        REFUSE(match, -ESRCH, "there is no cluster \"%s\"; `hugekeep status` lists them",
               directory[0] ? directory : request->cluster);
    else if (cluster && reserves && !caller_is_administrator(uid) && uid != cluster->owner.uid)
        REFUSE(match, -EPERM, "%s is not a cluster of %s's", cluster->name, owner_name(uid).text);
    else if (cluster)
        *match = (Match){ .has_consumer = true,
                          .consumer = (size_t)(cluster - survey->clusters.items),
                          .by_itself = !names_cluster };
}

int requests_imagine(Survey *survey, const char *name, Error *error)
{
    Request request = { .caller.uid = geteuid() };
    Match match = { 0 };

    SET(request.cluster, name);
    match_request(survey, &request, asked_directory(survey, &request), false, &match);
    if (match.code < 0)
        return error_set(error, -EINVAL, "--cluster: %s", match.error.text);

    Cluster *cluster = &survey->clusters.items[match.consumer];
    cluster->is_imagined = true;
    cluster->location.dormancy = AWAKE;
    return 0;
}

void requests_match(const Survey *survey, const Intent *intent, const Words *directories, Match *matches)
{
    for (size_t r = 0; r < intent->request_count; r++)
        match_request(survey, &intent->requests[r], directories->items[r], intent->occasion->reserves,
                      &matches[r]);
}
