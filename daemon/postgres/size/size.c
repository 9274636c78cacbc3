#include "postgres/size/size.h"
#include "postgres/size/steps.h"

#define FULL_USEC (PROBE_USEC + SECONDS(4))
#define STATUS_USEC SECONDS(3) /* a client gives the daemon five */
#define BATCH_USEC SECONDS(2)
#define OTHERS_USEC MSEC(500)

/* How much a cluster's size matters on this occasion. */
typedef enum {
    NOT_AT_ALL,
    IF_QUICK,   /* no size is remembered, and someone waits for another cluster */
    IF_CHANGED, /* by its fingerprint */
    AFRESH,
} Need;

static Need need_of_asked(const Survey *survey, const Cluster *cluster, const Intent *intent, size_t r,
                          const Match *match)
{
    uid_t uid = intent->requests[r].caller.uid;

    if (!cluster_is_managed(cluster) &&
        !(may_reserve(survey, uid) && (uid == 0 || uid == cluster->owner.uid)))
        return NOT_AT_ALL;
    /* A start is rare and must be right; a server that asks by itself says how much it needs. */
    return intent->occasion->reserves && !match->by_itself ? AFRESH : IF_CHANGED;
}

static Need find_need(const Survey *survey, size_t index, const Intent *intent, const Record *record,
                      const Match *matches)
{
    const Cluster *cluster = &survey->clusters.items[index];
    const Occasion *occasion = intent->occasion;
    Need need = NOT_AT_ALL;

    if (!occasion->serves_needs)
        return NOT_AT_ALL;
    for (size_t r = 0; r < intent->request_count; r++)
        if (matches[r].code == 0 && matches[r].has_consumer && matches[r].consumer == index) {
            Need asked = need_of_asked(survey, cluster, intent, r, &matches[r]);
            need = MAX(need, asked);
        }
    if (need != NOT_AT_ALL || !cluster_is_managed(cluster))
        return need;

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

static uint64_t patience_for(Need need, const Intent *intent)
{
    if (need == IF_QUICK)
        return OTHERS_USEC;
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
                           "Mend or unmount the file system that is mounted there. Then run " RUN_APPLY ".",
                           "cannot read %s: no answer in time", path);
    if (geteuid() != 0)
        return reason_make(REASON_UNREADABLE, "Run this as root or as its owner, or start the daemon.",
                           "cannot read %s: %s", path, cause);

    Path remedy = { "Let the cluster's owner read it, or name the right `user =` in its [cluster] section" };
    if (location->closed_directory[0]) {
        path = location->closed_directory;
        remedy = path_format("Run `chmod a+rx %s`", path_quote(path).text);
    } else if (location->problem != -EACCES) {
        remedy = path_format("Mend that");
    }
    return reason_make(REASON_UNREADABLE, PATH("%s. Then run " RUN_APPLY ".", remedy.text),
                       "cannot read %s as %s: %s", path, owner_name(cluster->owner.uid).text, cause);
}

/* True if looking now would give a wrong size or none. */
static bool cannot_be_sized(const Cluster *cluster, const Record *record, Size *size)
{
    const Location *location = &cluster->location;
    bool has_size = record && record->size.sizing != SIZING_NONE;

    if (location->problem < 0) {
        size->problem = explain_unreadable(cluster);
    } else if (location->postponed && (has_size || !location->has_conf)) {
        size->problem = reason_make(REASON_MISSING, "Mount it; the daemon then looks at it by itself.",
                                    "%s is not mounted yet, or is on the network", location_path(location));
    } else if (!location->exists && record && record->existed) {
        size->problem = reason_make(REASON_MISSING,
                                    PATH("Mount or restore its data directory, and run " RUN_APPLY
                                         ". If it is gone for good, take it "
                                         "out of any config and run `hugekeep release --cluster %s`.",
                                         path_quote(cluster->name).text),
                                    "%s is gone or is being rebuilt", location_path(location));
        size->start_fails = true;
    }
    return size->problem.id != REASON_NONE;
}

/* A section may have its directory for a name. */
static const char *section_directory(const ClusterConfig *config)
{
    return config->data_directory ? config->data_directory : config->name;
}

static SizeQuery make_query(const Survey *survey, const Cluster *cluster, const Intent *intent,
                            const WhatIf *what_if, const Record *record, Need need)
{
    static const Words no_settings;
    const ClusterConfig *config = &cluster->config;
    /* Another user's binary and libraries are not for the caller to run. */
    bool is_ours_to_run = geteuid() == 0 || cluster->owner.uid == geteuid() || cluster->owner_is_guess;
    bool was_huge = record && record->size.memory.huge_pages != HUGE_PAGES_OFF && !record->size.memory.sysv;

    return (SizeQuery){
        .location = &cluster->location,
        .uid = cluster->owner.uid,
        .options = &config->options,
        .options_place = config->place,
        .least_shared_buffers_bytes = config->shared_buffers_bytes,
        .least_place = config->shared_buffers_place,
        .what_if = cluster->is_imagined ? &what_if->settings : &no_settings,
        .named_binary = what_if->binary ? what_if->binary : config->postgres,
        .named_conf = what_if->conf ? what_if->conf : config->postgresql_conf,
        .named_directory = what_if->data_directory ? what_if->data_directory : section_directory(config),
        .keeps_least = what_if->keeps_least,
        .may_run_binary = is_ours_to_run && !*tree_root() && !what_if->estimate,
        .split_extensions = !intent->occasion->writes && !intent->occasion->is_status,
        .default_owner = default_owner(survey->config),
        .known_fingerprint = record && need != AFRESH ? record->size.fingerprint : 0,
        .known_bytes = was_huge ? record->size.segment_bytes : 0,
    };
}

/* So that the end of a restore is noticed. */
static void watch_for_data(const Survey *survey, const Cluster *cluster)
{
    char nothing = 0;
    Child child = { .owner = cluster->owner,
                    .run = watch_as_owner,
                    .argument = &cluster->location,
                    .result = &nothing,
                    .patience_usec = OTHERS_USEC,
                    .is_killed_if_late = true };

    if (survey->inheritance.watch_fd >= 0)
        children_run(&child, 1, survey->inheritance);
}

/* Those who wait for it ask again, each alone, so that it holds up no one else. */
static void defer_requests(const Intent *intent, size_t index, Match *matches)
{
    FOR_EACH(match, matches, intent->request_count)
        if (match->code == 0 && match->has_consumer && match->consumer == index)
            match->code = error_set(&match->error, -EAGAIN, "its cluster is slow to answer");
}

void sizing_run(const Survey *survey, const Intent *intent, const WhatIf *what_if, const Pairing *pairings,
                Consumer *consumers, Match *matches)
{
    size_t total = survey->clusters.count, count = 0;
    AUTO_FREE Child *children = must(calloc(total + 1, sizeof *children));
    AUTO_FREE SizeQuery *queries = must(calloc(total + 1, sizeof *queries));
    AUTO_FREE size_t *indexes = must(calloc(total + 1, sizeof *indexes));

    for (size_t i = 0; i < total; i++) {
        const Cluster *cluster = &survey->clusters.items[i];
        const Record *record = pairings[i].grant_only ? NULL : pairings[i].record;
        Size *size = &consumers[i].size;
        Need need = consumers[i].exclusion.id == REASON_NO_SUCH_CLUSTER
                        ? NOT_AT_ALL
                        : find_need(survey, i, intent, record, matches);

        size->version = cluster->location.version;
        size->is_unchanged = need == NOT_AT_ALL || (need == IF_QUICK && cluster->location.problem == -ETIME);
        if (size->is_unchanged)
            continue;
        if (cannot_be_sized(cluster, record, size)) {
            if (size->problem.id == REASON_MISSING && !cluster->location.postponed)
                watch_for_data(survey, cluster);
            continue;
        }
        queries[count] = make_query(survey, cluster, intent, what_if, record, need);
        /* A request that is put back probes again, and would only wait for this child. */
        bool is_tried_again = need != IF_QUICK && intent->request_count > 1;
        children[count] = (Child){ .owner = cluster->owner,
                                   .run = size_as_owner,
                                   .argument = &queries[count],
                                   .result = size,
                                   .result_bytes = sizeof *size,
                                   .patience_usec = patience_for(need, intent),
                                   .is_killed_if_late = is_tried_again };
        indexes[count++] = i;
    }
    children_run(children, count, survey->inheritance);

    for (size_t c = 0; c < count; c++) {
        Size *size = children[c].result;
        size_sanitize(size, &queries[c], children[c].error);
        /* With so little patience, being late says nothing of the cluster. */
        if (children[c].error != -ETIME || children[c].patience_usec > BATCH_USEC)
            continue;
        *size = (Size){ .version = queries[c].location->version, .is_unchanged = true };
        defer_requests(intent, indexes[c], matches);
    }
}
