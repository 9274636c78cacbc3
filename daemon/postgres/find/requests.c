/* Which cluster each request is about, and whether its caller may ask that. */
#include "postgres/find/steps.h"

#define REFUSE(match, ...) ((match)->code = error_set(&(match)->error, __VA_ARGS__))

bool may_reserve(const Look *look, uid_t uid)
{
    if (caller_is_administrator(uid) || is_discovery_user(look->config, uid))
        return true;
    FOR_EACH_IN(cluster, look->clusters)
        if (cluster->configured && cluster->config.enabled && !cluster->owner_is_guess &&
            cluster->owner.uid == uid)
            return true;
    return false;
}

/* The name of an instance, such as postgresql@x.service, goes into the paths that root reads for it. So only
 * those who may reserve can make one up, and none that climbs out of its directory. */
Words requests_list_units(const Look *look)
{
    Words units = { 0 };
    UnitName name;

    FOR_EACH(request, look->intent->requests, look->intent->request_count) {
        if (!unit_name_parse(request->cluster, &name) || !may_reserve(look, request->caller.uid))
            continue;
        AUTO_FREE char *as_path = unit_expand_specifiers("%I", request->cluster);
        if (!strstr(as_path, ".."))
            words_add(&units, request->cluster);
    }
    return units;
}

/* The directory that the request gives, or that of the unit which it names; else "". */
static const char *asked_directory(const Look *look, const Request *request)
{
    const char *started = request->data_directory[0] ? NULL : units_find_directory(look, request->cluster);
    return started ? started : request->data_directory;
}

/* The config that a cluster of that name or unit instance ("15-main") has on Debian. */
static Path debian_conf_of(const char *name)
{
    return path_format(DEBIAN_CONF_ROOT "/%s/postgresql.conf", layout_name_of_instance(name).text);
}

static void await_path(Look *look, const char *path)
{
    if (path && path[0])
        words_add(&look->awaited_paths, path);
}

static void await_section(Look *look, const char *name)
{
    FOR_EACH(section, look->config->clusters, look->config->cluster_count)
        if (section->name && text_equal(section->name, name)) {
            await_path(look, section->data_directory);
            await_path(look, section->postgresql_conf);
        }
}

/* The clusters are not found yet, so this goes by what the request, the config and the records say. */
void requests_note_awaited(Look *look)
{
    FOR_EACH(request, look->intent->requests, look->intent->request_count) {
        const char *directory = asked_directory(look, request);
        const char *wanted = directory[0] ? directory : request->cluster;
        Path conf = debian_conf_of(wanted);

        /* A server that asks by size is asking about its own cluster. */
        if (request->caller.pid)
            *ADD_TO(look->awaited_pids) = request->caller.pid;
        if (!wanted[0])
            continue;
        await_path(look, wanted[0] == '/' ? wanted : conf.text);
        await_section(look, wanted);
        FOR_EACH_IN(record, look->state->records) {
            const Identity *known = &record->identity;
            if (!text_equal(known->name, wanted) && !text_equal(known->data_directory, wanted) &&
                !text_equal(known->conf, conf.text))
                continue;
            await_path(look, known->data_directory);
            await_path(look, known->conf);
            await_section(look, known->name);
            if (record->pid)
                *ADD_TO(look->awaited_pids) = record->pid;
        }
    }
}

/* False if the directory is known already, or is not to be looked at. */
static bool needs_a_look(const Look *look, const Request *request, Match *match)
{
    const char *directory = asked_directory(look, request);

    if (!directory[0] || look_find_directory(look, directory, request->caller.uid))
        return false;
    if (directory[0] != '/')
        REFUSE(match, -EINVAL, "the data directory \"%s\" is not an absolute path", directory);
    else if (!may_reserve(look, request->caller.uid))
        REFUSE(match, -EPERM, "%s is no known cluster, and only those who may reserve can have it looked at",
               directory);
    return match->code == 0;
}

void requests_add_directories(Look *look, Words *directories, Match *matches)
{
    CLEANUP(candidates_free) Candidates unknown = { 0 };

    for (size_t r = 0; r < look->intent->request_count; r++) {
        const Request *request = &look->intent->requests[r];
        uid_t uid = request->caller.uid;
        words_add(directories, asked_directory(look, request));
        if (!needs_a_look(look, request, &matches[r]))
            continue;
        Candidate *candidate = ADD_TO(unknown);
        *candidate = (Candidate){ .required_uid = caller_is_administrator(uid) ? 0 : uid,
                                  .keep = KEEP_IF_EXISTS,
                                  .origin = r };
        SET(candidate->cluster.location.data_directory, directories->items[r]);
    }
    candidates_add(look, &unknown);

    FOR_EACH_IN(candidate, unknown) {
        char **directory = &directories->items[candidate->origin];
        Match *match = &matches[candidate->origin];
        if (candidate->is_refused) {
            REFUSE(match, -EPERM, "%s is not a directory of %s's", *directory,
                   owner_name(candidate->required_uid).text);
        } else if (!candidate->is_kept) {
            REFUSE(match, -ESRCH, "%s is not a PostgreSQL data directory", *directory);
        } else {
            free(*directory);
            *directory = text_copy(look->clusters.items[candidate->index].location.data_directory);
        }
    }
}

/* Also by its data directory, and by Debian's name or unit instance ("15-main") where a section renamed it.
 */
static const Cluster *find_by_any_name(const Look *look, const Request *request)
{
    const char *name = request->cluster;
    const Cluster *found = look_find_name(look, name);

    if (found)
        return found;
    if (name[0] == '/')
        return look_find_directory(look, name, request->caller.uid);

    FOR_EACH_IN(cluster, look->clusters)
        if (cluster->configured && text_equal(cluster->location.conf, debian_conf_of(name).text))
            return cluster;
    return look_find_name(look, layout_name_of_instance(name).text);
}

static const Cluster *find_callers_own(const Look *look, const Caller *caller)
{
    FOR_EACH_IN(cluster, look->clusters)
        if (caller->pid && cluster->location.usage.pid == caller->pid && cluster->owner.uid == caller->uid &&
            cluster_is_managed(cluster))
            return cluster;
    return NULL;
}

static void match_request(const Look *look, const Request *request, const char *directory, bool reserves,
                          Match *match)
{
    uid_t uid = request->caller.uid;
    const Cluster *cluster;

    if (reserves && !may_reserve(look, uid)) {
        REFUSE(match, -EPERM,
               "%s may not reserve: only root, [discovery] users and the owners of configured clusters may",
               owner_name(uid).text);
        return;
    }
    if (match->code < 0)
        return;

    bool names_cluster = directory[0] || request->cluster[0];
    if (!names_cluster)
        cluster = find_callers_own(look, &request->caller);
    else if (directory[0])
        cluster = look_find_directory(look, directory, uid);
    else
        cluster = find_by_any_name(look, request);

    if (!cluster && names_cluster)
        REFUSE(match, -ESRCH, "there is no cluster \"%s\"; `hugekeep status` lists them",
               directory[0] ? directory : request->cluster);
    else if (cluster && reserves && !caller_is_administrator(uid) && uid != cluster->owner.uid)
        REFUSE(match, -EPERM, "%s is not a cluster of %s's", cluster->name, owner_name(uid).text);
    else if (cluster)
        *match = (Match){ .has_consumer = true,
                          .consumer = (size_t)(cluster - look->clusters.items),
                          .by_itself = !names_cluster };
}

int requests_imagine(Look *look, const char *name, Error *error)
{
    Request request = { .caller.uid = geteuid() };
    Match match = { 0 };

    SET(request.cluster, name);
    match_request(look, &request, asked_directory(look, &request), false, &match);
    if (match.code < 0)
        return error_set(error, -EINVAL, "--cluster: %s", match.error.text);

    sections_imagine(&look->clusters.items[match.consumer], look->what_if);
    return 0;
}

void request_defer(Match *match)
{
    REFUSE(match, -EAGAIN, "its cluster is slow to answer");
}

/* Its cluster did not answer in time, or it was refused and its cluster may be among those that did not. */
static bool had_too_little_time(const Look *look, const Match *match)
{
    if (match->code < 0)
        return look->was_late;
    return match->has_consumer && look->clusters.items[match->consumer].location.problem == -ETIME;
}

void requests_match(const Look *look, const Words *directories, Match *matches)
{
    const Intent *intent = look->intent;
    bool was_hasty = look_patience(look, true) == HASTY_USEC;

    for (size_t r = 0; r < intent->request_count; r++) {
        match_request(look, &intent->requests[r], directories->items[r], intent->occasion->reserves,
                      &matches[r]);
        if (was_hasty && had_too_little_time(look, &matches[r]))
            request_defer(&matches[r]);
    }
}
