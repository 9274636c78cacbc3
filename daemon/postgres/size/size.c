#include "postgres/size/size.h"

#include "postgres/size/steps.h"

#define FULL_USEC (PROBE_USEC + SECONDS(4))
#define STATUS_USEC SECONDS(3) /* a client gives the daemon five */
#define BATCH_USEC SECONDS(2)

/* Whether a cluster is sized on this occasion. Of two, the later wins. */
typedef enum {
    NOT_AT_ALL,
    IF_QUICK,   /* no size is remembered, and someone waits for another cluster */
    IF_CHANGED, /* by its fingerprint */
    AFRESH,
} When;

static When when_for_request(const Look *look, const Cluster *cluster, const Request *request,
                             const Match *match)
{
    uid_t uid = request->caller.uid;

    /* Sizing runs a binary, which not everyone may have done to a cluster that hugekeep does not serve. */
    if (!cluster_is_managed(cluster) && !(may_reserve(look, uid) && (uid == 0 || uid == cluster->owner.uid)))
        return NOT_AT_ALL;
    /* A reservation comes before a start, which is rare and must fit. But a server that asks by itself says
     * how much it needs. */
    return look->intent->occasion->reserves && !match->by_itself ? AFRESH : IF_CHANGED;
}

static bool is_match_for(const Match *match, size_t index)
{
    return match->code == 0 && match->has_consumer && match->consumer == index;
}

static When when_to_size(const Look *look, size_t index, const Record *record, const Match *matches)
{
    const Cluster *cluster = &look->clusters.items[index];
    const Intent *intent = look->intent;
    const Occasion *occasion = intent->occasion;
    When when = NOT_AT_ALL;

    if (!occasion->serves_needs)
        return NOT_AT_ALL;
    for (size_t r = 0; r < intent->request_count; r++)
        if (is_match_for(&matches[r], index)) {
            When asked = when_for_request(look, cluster, &intent->requests[r], &matches[r]);
            when = MAX(when, asked);
        }
    if (when != NOT_AT_ALL || !cluster_is_managed(cluster))
        return when;

    if (intent->request_count) {
        bool was_tried =
            record && (record->size.sizing != SIZING_NONE || record->size.problem.id != REASON_NONE);
        return was_tried ? NOT_AT_ALL : IF_QUICK;
    }
    bool retry_is_due = record && record->retry_usec && record->retry_usec <= now_usec();
    if (occasion->is_status || (!occasion_is_whole_plan(occasion) && !retry_is_due))
        return IF_CHANGED;
    return AFRESH;
}

static uint64_t patience_for(When when, const Intent *intent)
{
    if (when == IF_QUICK)
        return HASTY_USEC;
    if (intent->request_count > 1)
        return BATCH_USEC;
    return intent->is_daemon && intent->occasion->is_status && !intent->request_count ? STATUS_USEC
                                                                                      : FULL_USEC;
}

static Reason explain_unreadable(const Cluster *cluster)
{
    const Location *location = &cluster->location;
    const char *path = location_path(location), *cause = strerror(-location->problem);

    if (location->problem == -ETIME)
        return reason_make(REASON_NO_ANSWER,
                           "Repair or unmount the file system that hangs there. Then run " RUN_APPLY ".",
                           "cannot read %s: no answer in time", path);
    if (geteuid() != 0)
        return reason_make(REASON_UNREADABLE, "Run this as root, or as the cluster's owner.",
                           "cannot read %s: %s", path, cause);

    Message remedy = { "Let the cluster's owner read it, or name the right owner with `user =` in the "
                       "cluster's section of hugekeep.conf" };
    if (location->closed_directory[0]) {
        path = location->closed_directory;
        remedy = message_format("Run `chmod a+rx %s`", path_quote(path).text);
    } else if (location->problem != -EACCES) {
        remedy = message_format("Make that path readable");
    }
    return reason_make(REASON_UNREADABLE, MESSAGE("%s. Then run " RUN_APPLY ".", remedy.text),
                       "cannot read %s as user %s: %s", path, owner_name(cluster->owner.uid).text, cause);
}

/* It is the old cluster of a `pg_upgrade --link`. The two share their files, so to make it start again once
 * the new one has run would destroy both. That stays the thing to say when it has been deleted. */
static bool was_linked(const Location *location, const Record *record)
{
    return !location->exists &&
           (location->dormancy == DORMANT_UPGRADED || (record && record->size.problem.id == REASON_UPGRADED));
}

/* True, with the problem in `size`, if sizing it now would give a wrong size or none. A data directory that
 * is not mounted, for one, would be sized without its postgresql.auto.conf. */
static bool cannot_be_sized(const Cluster *cluster, const Record *record, Size *size)
{
    const Location *location = &cluster->location;
    bool has_size = record && record->size.sizing != SIZING_NONE;

    if (location->problem < 0) {
        size->problem = explain_unreadable(cluster);
    } else if (location->postponed && (has_size || !location->has_conf)) {
        size->problem = reason_make(REASON_MISSING, "Mount it; the daemon then looks at it by itself.",
                                    "%s is not mounted yet, or is on the network", location_path(location));
    } else if (was_linked(location, record)) {
        size->problem =
            reason_make(REASON_UPGRADED,
                        "Once the new cluster works, delete the old cluster's directory, and any section of "
                        "hugekeep.conf that names it.",
                        "it is the old cluster of a pg_upgrade, which has handed its files to the new one");
        size->start_fails = true;
    } else if (!location->exists && record && record->existed) {
        size->problem = reason_make(REASON_MISSING,
                                    MESSAGE("Mount or restore its data directory, and run " RUN_APPLY
                                            ". If it is gone for good, remove any section for it from "
                                            "hugekeep.conf and run `hugekeep release --cluster %s`.",
                                            path_quote(location_path(location)).text),
                                    "%s is gone or is being rebuilt", location_path(location));
        size->start_fails = true;
    }
    return size->problem.id != REASON_NONE;
}

static SizeQuery make_query(const Look *look, const Cluster *cluster, const Record *record, When when)
{
    const Occasion *occasion = look->intent->occasion;
    /* Another user's binary and libraries are not for the caller to run. */
    bool is_ours_to_run = geteuid() == 0 || cluster->owner.uid == geteuid() || cluster->owner_is_guess;
    bool was_huge = record && record->size.memory.huge_pages != HUGE_PAGES_OFF && !record->size.memory.sysv;

    return (SizeQuery){
        .cluster = cluster,
        .what_if = look->what_if,
        .may_run_binary =
            is_ours_to_run && !*tree_root() && !look->what_if->estimate && !cluster->has_other_version,
        .split_extensions = !occasion->writes && !occasion->is_status,
        .default_owner = default_owner(look->config),
        .known_fingerprint = record && when != AFRESH ? record->size.fingerprint : 0,
        .known_bytes = was_huge ? record->size.segment_bytes : 0,
    };
}

/* A cluster whose data is away has no child that sizes it, and so needs one that sets the watch by which the
 * daemon notices the end of a restore. */
static void watch_for_data(const Look *look, const Cluster *cluster)
{
    char nothing = 0;
    Child child = { .owner = cluster->owner,
                    .run = watch_as_owner,
                    .argument = &cluster->location,
                    .result = &nothing,
                    .patience_usec = HASTY_USEC,
                    .is_killed_if_late = true };

    if (look->inheritance.watch_fd >= 0)
        children_run(&child, 1, look->inheritance);
}

/* A child that had little time may be late only because the host is busy. So its cluster keeps its last size,
 * and those who wait for it ask again, each alone. */
static void take_size(const Look *look, const Child *child, Match *matches)
{
    const SizeQuery *query = child->argument;
    Size *size = child->result;

    size_sanitize(size, query, child->error);
    if (child->error != -ETIME || child->patience_usec > BATCH_USEC)
        return;
    *size = (Size){ .version = query->cluster->location.version, .is_unchanged = true };
    FOR_EACH(match, matches, look->intent->request_count)
        if (is_match_for(match, (size_t)(query->cluster - look->clusters.items)))
            request_defer(match);
}

void size_clusters(const Look *look, const Pairing *pairings, Consumer *consumers, Match *matches)
{
    CLEANUP(children_free) Children children = { 0 };
    AUTO_FREE SizeQuery *queries = must(calloc(look->clusters.count + 1, sizeof *queries));

    for (size_t i = 0; i < look->clusters.count; i++) {
        const Cluster *cluster = &look->clusters.items[i];
        const Record *record = pairings[i].grant_only ? NULL : pairings[i].record;
        Size *size = &consumers[i].size;
        When when = consumers[i].exclusion.id == REASON_NO_SUCH_CLUSTER
                        ? NOT_AT_ALL
                        : when_to_size(look, i, record, matches);

        size->version = cluster->location.version;
        size->is_unchanged = when == NOT_AT_ALL || (when == IF_QUICK && cluster->location.problem == -ETIME);
        if (size->is_unchanged)
            continue;
        if (cannot_be_sized(cluster, record, size)) {
            if (cluster->location.problem == 0 && !cluster->location.postponed)
                watch_for_data(look, cluster);
            continue;
        }
        queries[i] = make_query(look, cluster, record, when);
        /* A request that is asked again probes again, and would only wait for this child's lock. */
        bool is_tried_again = when != IF_QUICK && look->intent->request_count > 1;
        *ADD_TO(children) = (Child){ .owner = cluster->owner,
                                     .run = size_as_owner,
                                     .argument = &queries[i],
                                     .result = size,
                                     .result_bytes = sizeof *size,
                                     .patience_usec = patience_for(when, look->intent),
                                     .is_killed_if_late = is_tried_again };
    }
    children_run(children.items, children.count, look->inheritance);
    FOR_EACH_IN(child, children)
        take_size(look, child, matches);
}
