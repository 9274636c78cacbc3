#include "init/init.h"
#include "postgres/find/find.h"

static bool is_called(const Service *service, const char *name)
{
    CLEANUP(words_free) Words aliases = { 0 };

    words_split(&aliases, service->aliases);
    return service_has_unit(service) && (text_equal(service->name, name) || words_have(&aliases, name));
}

static bool is_among(const Service *service, const Words *names)
{
    FOR_EACH_IN(name, *names)
        if (is_called(service, *name))
            return true;
    return false;
}

static void list_services(Survey *survey, const Words *wanted, bool only_wanted)
{
    AUTO_FREE ServiceListing *listing = must(calloc(1, sizeof *listing));
    Child child = { .run = services_list,
                    .argument = wanted,
                    .result = listing,
                    .result_bytes = sizeof *listing,
                    .patience_usec = survey->patience_usec };

    children_run(&child, 1, survey->inheritance);
    survey->was_late |= child.error == -ETIME;
    survey->units_error = listing->count > SERVICES_MAX ? -E2BIG : child.error;
    FOR_EACH(service, listing->items, MIN(listing->count, SERVICES_MAX))
        if (service->kind == SERVICE_PATRONI)
            survey->patroni_is_enabled = true;
        else if (!only_wanted || is_among(service, wanted))
            ADD_TO(survey->starters)->service = *service;
}

void units_read(Survey *survey, const Words *wanted, bool only_wanted)
{
    list_services(survey, wanted, only_wanted);

    size_t count = survey->starters.count, kept = 0;
    AUTO_FREE Child *children = must(calloc(count + 1, sizeof *children));
    AUTO_FREE ServiceQuery *queries = must(calloc(count + 1, sizeof *queries));
    for (size_t i = 0; i < count; i++) {
        Starter *starter = &survey->starters.items[i];
        Owner user = starter->service.user;
        queries[i] = (ServiceQuery){ &starter->service, user.uid ? user : default_owner(survey->config),
                                     survey->skips_late_paths };
        children[i] = (Child){ .run = start_read,
                               .argument = &queries[i],
                               .result = &starter->start,
                               .result_bytes = sizeof(Start),
                               .patience_usec = survey->patience_usec };
    }
    children_run(children, count, survey->inheritance);

    for (size_t i = 0; i < count; i++) {
        Starter *starter = &survey->starters.items[i];
        start_sanitize(&starter->start, children[i].error);
        survey->was_late |= children[i].error == -ETIME;
        if (!starter->start.is_no_server)
            survey->starters.items[kept++] = *starter;
    }
    survey->starters.count = kept;
}

static bool is_sure(const Starter *starter)
{
    return starter->start.problem.id == REASON_NONE;
}

static bool is_unseen(const Starter *starter)
{
    ReasonId id = starter->start.problem.id;
    return starter->service.is_enabled && (id == REASON_UNREADABLE || id == REASON_NO_ANSWER);
}

bool units_are_seen(const Survey *survey)
{
    FOR_EACH_IN(starter, survey->starters)
        if (is_unseen(starter))
            return false;
    return survey->units_error == 0;
}

const char *units_find_directory(const Survey *survey, const char *name)
{
    FOR_EACH_IN(starter, survey->starters)
        if (is_called(&starter->service, name) && is_sure(starter))
            return starter->start.data_directory;
    return NULL;
}

/* A service's files are its user's word, so they count only for that user's cluster. */
static bool starts(const Starter *starter, const Cluster *cluster)
{
    uid_t uid = starter->service.user.uid;

    return starter->start.data_directory[0] &&
           text_equal(starter->start.data_directory, cluster->location.data_directory) &&
           (!uid || uid == cluster->owner.uid || *tree_root());
}

static bool tells_of_next_start(const Starter *starter)
{
    return is_sure(starter) && starter->service.kind != SERVICE_SCRIPT && !starter->service.is_masked;
}

/* Of several, the enabled one; then the one that tells the most. */
static const Starter *find_starter(const Survey *survey, const Cluster *cluster)
{
    const Starter *best = NULL;
    int best_rank = -1;

    FOR_EACH_IN(starter, survey->starters) {
        int rank = 2 * starter->service.is_enabled + tells_of_next_start(starter);
        if (starts(starter, cluster) && rank > best_rank) {
            best = starter;
            best_rank = rank;
        }
    }
    return best;
}

/* There are services, and none that is enabled leaves in doubt which cluster it starts. */
static bool all_starts_are_known(const Survey *survey)
{
    FOR_EACH_IN(starter, survey->starters)
        if (starter->service.is_enabled && !is_sure(starter))
            return false;
    return survey->starters.count && survey->units_error == 0;
}

static Dormancy find_dormancy(const Survey *survey, const Location *location, const Starter *starter)
{
    if (survey->patroni_is_enabled)
        return AWAKE;
    if (starter)
        return DORMANT_UNIT;
    if (layout_has_service(location->data_directory) && all_starts_are_known(survey))
        return DORMANT_NO_UNIT;
    return AWAKE;
}

static void take_next_start(Location *location, const Starter *starter)
{
    const Start *start = &starter->start;

    location->launch = start->launch;
    location->launch.is_known = true;
    location->launch.is_enabled = starter->service.is_enabled;
    /* Something else may have started it, and may do so again. */
    if (!starter->service.is_enabled && location->usage.pid)
        return;
    if (start->binary[0])
        SET(location->binary, start->binary);
    if (start->conf[0]) {
        SET(location->conf, start->conf);
        location->has_conf = true;
    }
}

void units_amend(const Survey *survey, Cluster *cluster)
{
    Location *location = &cluster->location;
    const Starter *starter = find_starter(survey, cluster);
    bool is_enabled = starter && starter->service.is_enabled;

    location->launch = (Launch){ 0 };
    /* Patroni and Debian's tools start their clusters in their own ways. */
    if (location->patroni || (!is_enabled && layout_debian_name(path_parent(location->conf).text)))
        return;
    if (starter && tells_of_next_start(starter))
        take_next_start(location, starter);
    if (location->dormancy != DORMANT_UPGRADED)
        location->dormancy = is_enabled ? AWAKE : find_dormancy(survey, location, starter);
}

static Unit describe_unit(const Survey *survey, const Starter *starter)
{
    Unit unit = { .asks = starter->start.asks, .problem = starter->start.problem };

    SET(unit.name, starter->service.name);
    if (!is_sure(starter))
        return unit;
    FOR_EACH_IN(cluster, survey->clusters)
        if (starts(starter, cluster))
            SET(unit.cluster, cluster->name);
    if (unit.cluster[0])
        return unit;

    if (survey->config->discovery)
        unit.problem = reason_make(
            REASON_MISSING,
            PATH("Create the cluster, or run `systemctl disable %s`.", path_quote(unit.name).text),
            "%s holds no cluster of the unit's user", starter->start.data_directory);
    else
        unit.problem =
            reason_make(REASON_NO_SUCH_CLUSTER,
                        "Give it a [cluster] section with that `data_directory`. Then run " RUN_APPLY ".",
                        "discovery is off, and no section names %s", starter->start.data_directory);
    return unit;
}

void units_note_problems(Survey *survey)
{
    if (survey->units_error == -E2BIG)
        *ADD_TO(survey->problems) =
            reason_make(REASON_UNREADABLE, "Give each cluster a [cluster] section.",
                        "more than %d units may start a server, and the others were not read", SERVICES_MAX);
    else if (survey->units_error < 0)
        *ADD_TO(survey->problems) = reason_make(
            REASON_NO_ANSWER, "Mend the file system that they are on, or that a link among them leads to.",
            "the units in " ADMINISTRATORS_UNITS " and beyond gave no answer, so a cluster may be missed");

    FOR_EACH_IN(starter, survey->starters) {
        if (!starter->service.is_enabled)
            continue;
        Unit unit = describe_unit(survey, starter);
        const Reason *problem = &unit.problem;
        /* Early in a boot, what is missing is likely to come. */
        bool is_due = !survey->skips_late_paths || problem->id != REASON_MISSING;

        if (is_unseen(starter))
            *ADD_TO(survey->problems) =
                reason_make(problem->id, problem->remedy, "%s: %s, so its cluster may be missed", unit.name,
                            problem->cause);
        else if (problem->id != REASON_NONE && is_due && starter->service.kind != SERVICE_SCRIPT)
            words_add_format(&survey->warnings, "%s: %s", unit.name, problem->cause);
    }
}

void units_describe(const Survey *survey, Consumers *consumers)
{
    FOR_EACH_IN(starter, survey->starters) {
        const Service *service = &starter->service;
        if (service->is_enabled && service_has_unit(service) && service->kind != SERVICE_SCRIPT)
            *ADD_TO(consumers->units) = describe_unit(survey, starter);
    }
}
