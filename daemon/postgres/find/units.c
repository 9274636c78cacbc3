/* Each cluster's unit: what its next start will be, and whether one is due. */
#include "postgres/find/steps.h"

static bool is_called(const ListedUnit *unit, const char *name)
{
    CLEANUP(words_free) Words aliases = { 0 };

    words_split(&aliases, unit->aliases);
    return unit_has_files(unit) && (text_equal(unit->name, name) || words_have(&aliases, name));
}

static bool is_among(const ListedUnit *unit, const Words *names)
{
    FOR_EACH_IN(name, *names)
        if (is_called(unit, *name))
            return true;
    return false;
}

static void list_units(Look *look, const Words *asked)
{
    AUTO_FREE UnitListing *listing = must(calloc(1, sizeof *listing));
    Child child = { .run = units_list,
                    .argument = asked,
                    .result = listing,
                    .result_bytes = sizeof *listing,
                    .patience_usec = look_patience(look, asked->count > 0) };

    look_run_children(look, &child, 1);
    look->units_error = listing->count > UNITS_MAX ? -E2BIG : child.error;
    FOR_EACH(listed, listing->items, MIN(listing->count, UNITS_MAX))
        if (listed->kind == UNIT_PATRONI)
            look->patroni_is_enabled = true;
        else
            ADD_TO(look->units)->listed = *listed;
}

void units_read(Look *look, const Words *asked)
{
    CLEANUP(children_free) Children children = { 0 };
    size_t kept = 0;

    list_units(look, asked);
    FOR_EACH_IN(unit, look->units) {
        unit->listed.reader = unit->listed.user.uid ? unit->listed.user : default_owner(look->config);
        *ADD_TO(children) = (Child){ .run = start_read,
                                     .argument = &unit->listed,
                                     .result = &unit->start,
                                     .result_bytes = sizeof(Start),
                                     .patience_usec = look_patience(look, is_among(&unit->listed, asked)) };
    }
    look_run_children(look, children.items, children.count);
    FOR_EACH_IN(child, children) {
        const ListedUnit *listed = child->argument;
        Start *start = child->result;
        start_sanitize(start, child->error);
        /* Some other program's mount that hangs is not for hugekeep to report. */
        start->is_no_server |= child->error < 0 && listed->kind == UNIT_OTHER;
    }

    FOR_EACH_IN(unit, look->units)
        if (!unit->start.is_no_server)
            look->units.items[kept++] = *unit;
    look->units.count = kept;
}

static bool is_sure(const ServerUnit *unit)
{
    return unit->start.problem.id == REASON_NONE;
}

static bool is_unseen(const ServerUnit *unit)
{
    ReasonId id = unit->start.problem.id;
    return unit->listed.is_enabled && (id == REASON_UNREADABLE || id == REASON_NO_ANSWER);
}

bool units_are_seen(const Look *look)
{
    FOR_EACH_IN(unit, look->units)
        if (is_unseen(unit))
            return false;
    return look->units_error == 0;
}

static bool any_unit_is_late(const Look *look)
{
    FOR_EACH_IN(unit, look->units)
        if (unit->start.problem.id == REASON_NO_ANSWER)
            return true;
    return look->units_error == -ETIME;
}

const char *units_find_directory(const Look *look, const char *name)
{
    FOR_EACH_IN(unit, look->units)
        if (is_called(&unit->listed, name) && is_sure(unit))
            return unit->start.data_directory;
    return NULL;
}

/* A unit's files are its user's word, so they count only for that user's cluster. */
static bool starts(const ServerUnit *unit, const Cluster *cluster)
{
    uid_t uid = unit->listed.user.uid;

    return unit->start.data_directory[0] &&
           text_equal(unit->start.data_directory, cluster->location.data_directory) &&
           (!uid || uid == cluster->owner.uid || *tree_root());
}

static bool has_known_command(const ServerUnit *unit)
{
    return unit->listed.kind != UNIT_SCRIPT && !unit->start.is_guess;
}

static bool tells_of_next_start(const ServerUnit *unit)
{
    return is_sure(unit) && has_known_command(unit) && !unit->listed.is_masked;
}

/* Of several, the enabled one; then the one that tells the most. */
static const ServerUnit *find_unit(const Look *look, const Cluster *cluster)
{
    const ServerUnit *best = NULL;
    int best_rank = -1;

    FOR_EACH_IN(unit, look->units) {
        int rank = 2 * unit->listed.is_enabled + tells_of_next_start(unit);
        if (starts(unit, cluster) && rank > best_rank) {
            best = unit;
            best_rank = rank;
        }
    }
    return best;
}

bool units_may_name(const Look *look, const Cluster *cluster)
{
    return find_unit(look, cluster) || !units_are_seen(look);
}

/* There are units, and none that is enabled leaves in doubt which cluster it starts. */
static bool all_starts_are_known(const Look *look)
{
    bool any_starts = false;

    FOR_EACH_IN(unit, look->units) {
        if (unit->listed.is_enabled && !is_sure(unit))
            return false;
        any_starts |= !unit->start.is_guess;
    }
    return any_starts && look->units_error == 0;
}

/* For a cluster that no enabled unit starts. Say that a drop-in has moved PGDATA: the copy at the package's
 * own path then has no unit, and is not due to start. */
static Dormancy find_dormancy(const Look *look, const Location *location, const ServerUnit *unit)
{
    if (look->patroni_is_enabled)
        return AWAKE;
    if (unit)
        return DORMANT_UNIT;
    if (layout_has_unit(location->data_directory) && all_starts_are_known(look))
        return DORMANT_NO_UNIT;
    return AWAKE;
}

static void take_next_start(Cluster *cluster, const ServerUnit *unit)
{
    Location *location = &cluster->location;
    const Start *start = &unit->start;

    cluster->unit = unit;
    /* The unit is disabled and yet the server runs. Something else has started it, and may do so again. */
    if (!unit->listed.is_enabled && location->usage.pid)
        return;
    if (start->binary[0])
        SET(location->binary, start->binary);
    if (start->conf[0]) {
        SET(location->conf, start->conf);
        location->has_conf = true;
    }
}

void units_amend(const Look *look, Cluster *cluster)
{
    Location *location = &cluster->location;
    const ServerUnit *unit = find_unit(look, cluster);
    bool is_enabled = unit && unit->listed.is_enabled;

    /* Patroni and Debian's tools start their clusters in their own ways. */
    if (location->patroni || (!is_enabled && layout_is_debian_conf(location->conf)))
        return;
    if (unit && tells_of_next_start(unit))
        take_next_start(cluster, unit);
    if (location->dormancy != DORMANT_UPGRADED)
        location->dormancy = is_enabled ? AWAKE : find_dormancy(look, location, unit);
    cluster->is_start_unknown = !is_enabled && any_unit_is_late(look);
}

static Unit describe_unit(const Look *look, const ServerUnit *unit)
{
    Unit described = { .asks = unit->start.asks, .problem = unit->start.problem };

    SET(described.name, unit->listed.name);
    if (!is_sure(unit))
        return described;
    FOR_EACH_IN(cluster, look->clusters)
        if (starts(unit, cluster))
            SET(described.cluster, cluster->name);
    if (described.cluster[0])
        return described;

    if (look->config->discovery)
        described.problem =
            reason_make(REASON_MISSING,
                        MESSAGE("Correct the unit's data directory or its User=, or create the cluster. If "
                                "the unit is not needed, run `systemctl disable %s`.",
                                path_quote(described.name).text),
                        "its data directory %s holds no cluster of user %s", unit->start.data_directory,
                        owner_name(unit->listed.reader.uid).text);
    else
        described.problem =
            reason_make(REASON_NO_SUCH_CLUSTER,
                        "In hugekeep.conf, add a section [cluster NAME] with that `data_directory`, under "
                        "any name. Then run " RUN_APPLY ".",
                        "discovery is off, and no section names %s", unit->start.data_directory);
    return described;
}

/* A unit with an unknown program may be an agent that only reads the directory. So it is named only where
 * that directory is sure to go without pages. */
static bool is_to_name(const Look *look, const ServerUnit *unit)
{
    if (has_known_command(unit))
        return true;
    FOR_EACH_IN(cluster, look->clusters)
        if (starts(unit, cluster))
            return !cluster->ours && find_unit(look, cluster) == unit;
    if (unit->start.data_directory[0])
        return !look->config->discovery;
    return unit->start.is_guess;
}

void units_note_problems(Look *look)
{
    if (look->units_error == -E2BIG)
        *ADD_TO(look->problems) =
            reason_make(REASON_UNREADABLE, "Give each cluster a [cluster] section.",
                        "more than %d units may start a server, and the others were not read", UNITS_MAX);
    else if (look->units_error < 0)
        *ADD_TO(look->problems) = reason_make(
            REASON_NO_ANSWER, "Repair the file system that they are on, or that a link among them leads to.",
            "the units in " ADMINISTRATORS_UNITS " and beyond gave no answer, so a cluster may be missed");

    FOR_EACH_IN(unit, look->units) {
        if (!unit->listed.is_enabled)
            continue;
        Unit described = describe_unit(look, unit);
        const Reason *problem = &described.problem;
        /* Early in a boot, what is missing is likely to come. */
        bool is_due = !look->inheritance.is_early_boot || problem->id != REASON_MISSING;

        if (is_unseen(unit))
            *ADD_TO(look->problems) =
                reason_make(problem->id, problem->remedy, "%s: %s, so its cluster may be missed",
                            described.name, problem->cause);
        else if (problem->id != REASON_NONE && is_due && is_to_name(look, unit))
            words_add_format(&look->warnings, "%s: %s. Its server may go without huge pages. %s",
                             described.name, problem->cause, problem->remedy);
    }
}

void units_describe(const Look *look, Consumers *consumers)
{
    FOR_EACH_IN(unit, look->units)
        if (unit->listed.is_enabled && unit_has_files(&unit->listed) && is_to_name(look, unit))
            *ADD_TO(consumers->units) = describe_unit(look, unit);
}

/* With discovery off, a new member would never become known. */
bool units_await_member(const Look *look)
{
    size_t members = 0;

    FOR_EACH_IN(cluster, look->clusters)
        members += cluster->location.patroni && cluster->location.exists &&
                   cluster->location.dormancy != DORMANT_UPGRADED;
    return look->config->discovery && !look->intent->alone && units_count_active_patroni() > members;
}
