/* Pairs each cluster with what is remembered of it, and finds the size to plan with. */
#include "base/file.h"
#include "keeper/round.h"

#define PROBE_USEC SECONDS(10)
#define HURRY_AFTER_USEC SECONDS(25) /* so that a few hanging probes do not use up a start's patience */
#define HURRIED_PROBE_USEC SECONDS(1)
#define RETRY_USEC SECONDS(60)

typedef enum {
    BY_DIRECTORY,
    BY_NAME,
    BY_INODE,
    BY_UNNAMED_KEYS,
    MATCHES
} Match;

bool cluster_was_moved(const Cluster *cluster, const Record *record)
{
    return record->inode && record->inode == cluster->site.inode && record->owner.uid == cluster->owner.uid;
}

static bool matches(const Cluster *cluster, const Record *record, Match match)
{
    bool same_owner = record->owner.uid == cluster->owner.uid;

    if (match == BY_DIRECTORY)
        return same_owner && record->data_directory[0] &&
               text_equal(record->data_directory, cluster->site.data_directory);
    if (match == BY_NAME)
        return text_equal(record->name, cluster->name) &&
               (same_owner || cluster->configured || cluster->debian);
    if (match == BY_INODE)
        return cluster_was_moved(cluster, record);
    return record->takes_unnamed && cluster->takes_unnamed;
}

static void pair_known(Round *round)
{
    AUTO_FREE bool *paired = must(calloc(round->state.count + 1, sizeof *paired));

    for (Match match = 0; match < MATCHES; match++)
        FOR_EACH(cluster, round->clusters, round->cluster_count)
            for (size_t i = 0; i < round->state.count && cluster->record == NO_RECORD; i++) {
                Record *record = &round->state.records[i];
                if (!cluster->ours || !cluster->config.enabled || paired[i] ||
                    record->kind != DEMAND_CLUSTER || !matches(cluster, record, match))
                    continue;
                paired[i] = true;
                cluster->record = (int)i;
                /* The grant passes on, so that nothing doubles; the other cluster's size does not. */
                if (match == BY_UNNAMED_KEYS)
                    *record = (Record){ .grant = record->grant };
            }

    /* The stand-in for a cluster to come has no more use once a known cluster takes its keys. */
    FOR_EACH(cluster, round->clusters, round->cluster_count)
        for (size_t i = 0; i < round->state.count && cluster->takes_unnamed && cluster->record != NO_RECORD;
             i++) {
            Record *stale = &round->state.records[i], *heir = &round->state.records[cluster->record];
            if (paired[i] || !stale->takes_unnamed || stale->existed)
                continue;
            for (size_t p = 0; p < POOLS_MAX; p++)
                heir->grant.in[p] = MAX(heir->grant.in[p], stale->grant.in[p]);
            *stale = (Record){ 0 };
        }
}

static void recall_reserves(Round *round)
{
    const Config *config = round->keeper->config;

    FOR_EACH(record, round->state.records, round->state.count)
        if (record->kind == DEMAND_RESERVE)
            record->size.segment_bytes = 0;
    FOR_EACH(reserve, config->reserves, focus_is_pointed(round->focus) ? 0 : config->reserve_count) {
        Record *found = NULL;
        FOR_EACH(record, round->state.records, round->state.count)
            if (record->kind == DEMAND_RESERVE && text_equal(record->name, reserve->name))
                found = record;
        if (!found)
            found = APPEND(round->state.records, round->state.count);
        found->kind = DEMAND_RESERVE;
        SET(found->name, reserve->name);
        found->size.segment_bytes = reserve->size_bytes;
        found->size.memory.page_bytes = reserve->page_bytes;
    }
}

void round_recall(Round *round)
{
    pair_known(round);
    FOR_EACH(cluster, round->clusters, round->cluster_count) {
        const Site *site = &cluster->site;
        if (!cluster->ours || !cluster->config.enabled)
            continue;
        if (cluster->record == NO_RECORD) {
            cluster->record = (int)round->state.count;
            (void)APPEND(round->state.records, round->state.count);
        }

        Record *record = &round->state.records[cluster->record];
        SET(record->name, cluster->name);
        record->debian = cluster->debian;
        record->takes_unnamed = cluster->takes_unnamed;
        record->ran |= site->started_this_boot;
        if (site->exists || !record->existed) {
            SET(record->data_directory, site->data_directory);
            SET(record->conf, site->conf);
            SET(record->binary, site->binary);
            record->owner = cluster->owner;
            record->inode = site->inode;
        }
        if (site->usage.settled)
            record->until_usec = 0;
        if (round->mode == PLAN_FULL || (site->usage.pid && site->usage.pid != record->pid))
            record->released = false;
    }
    recall_reserves(round);
}

/* Unknown is not zero: where the fresh size is in doubt, the last good one stands in. */
void cluster_take_size(Cluster *cluster, Record *record)
{
    Size *size = &cluster->size, fresh = *size;

    if (fresh.unchanged) {
        *size = record->size;
        size->unchanged = true;
        SET(size->place, fresh.place);
        if (size->fault != FAULT_NONE && size->sizing == SIZING_EXACT)
            size->sizing = SIZING_LAST;
        return;
    }

    cluster->has_new_fault =
        fresh.fault != FAULT_NONE && !text_equal(fresh.message.text, record->size.message.text);

    /* A probe can fail where the server would not, so a size that has surely grown is not held on to. */
    bool has_outgrown = fresh.fault == FAULT_PROBE &&
                        fresh.memory.shared_buffers_bytes > record->size.memory.shared_buffers_bytes;
    bool is_in_doubt = fresh.fault != FAULT_NONE && fresh.fault != FAULT_NO_BINARY && !has_outgrown;
    if (record->size.sizing == SIZING_NONE ||
        (fresh.sizing != SIZING_NONE && !(is_in_doubt && record->size.sizing == SIZING_EXACT))) {
        record->size = fresh;
        record->existed = cluster->site.exists;
        return;
    }
    record->size.fault = fresh.fault;
    record->size.message = fresh.message;
    record->size.fingerprint = fresh.fingerprint;
    *size = record->size;
    size->sizing = SIZING_LAST;
}

/* True if looking now would give a wrong size or none. */
static bool cannot_be_sized(const Cluster *cluster, const Record *record, Size *ret)
{
    const Site *site = &cluster->site;
    const char *where = site->data_directory[0] ? site->data_directory : site->conf;

    *ret = (Size){ .version = site->version, .fault = FAULT_MISSING };
    if (site->problem < 0) {
        ret->fault = FAULT_UNREADABLE;
        error_set(&ret->message, 0, "cannot read %s%s: %s%s", where,
                  geteuid() ? "" : PATH(" as %s", owner_name(cluster->owner.uid).text),
                  site->problem == -ETIME ? "no answer in time" : strerror(-site->problem),
                  geteuid() ? "; run this as root or as its owner" : "");
    } else if (site->postponed && (record->size.sizing != SIZING_NONE || !site->has_conf)) {
        error_set(&ret->message, 0, "%s is not mounted yet, or is on the network", where);
    } else if (!site->exists && record->existed) {
        error_set(&ret->message, 0,
                  "%s is gone or is being rebuilt; if it is gone for good, run `hugekeep release --cluster` "
                  "with its name",
                  where);
    }
    return ret->message.text[0];
}

static void size_cluster(const Round *round, Cluster *cluster, Record *record)
{
    const Focus *focus = round->focus;
    bool is_fresh_asked =
        cluster == round->asked && round->request->kind == REQUEST_RESERVE && !round->asked_by_itself;
    /* What failed may work now that a library is installed, though nothing that we see has changed. */
    bool is_retried = round->retries_probes && record->retry_usec && record->retry_usec <= round->now_usec;
    /* Another user's binary and libraries are not for the caller to run. */
    bool is_ours_to_run = geteuid() == 0 || cluster->owner.uid == geteuid() || cluster->owner_is_guess;
    bool may_run_binary = is_ours_to_run && !*tree_root() && !(focus && focus->estimate);
    SizeQuery query = {
        .site = &cluster->site,
        .options = &cluster->config.options,
        .options_place = cluster->config.place,
        .least_shared_buffers_bytes = cluster->config.shared_buffers_bytes,
        .least_place = cluster->config.shared_buffers_place,
        .what_if = focus ? &focus->what_if : NULL,
        .named_binary = focus && focus->binary ? focus->binary : cluster->config.postgres,
        .named_conf = focus && focus->conf ? focus->conf : cluster->config.postgresql_conf,
        .may_run_binary = may_run_binary,
        .timeout_usec = now_usec() < round->now_usec + HURRY_AFTER_USEC ? PROBE_USEC : HURRIED_PROBE_USEC,
        .split_extensions = focus != NULL,
        .stand_in = stand_in(round->keeper->config),
        .known_fingerprint =
            round->reuses_sizes && !is_fresh_asked && !is_retried ? record->size.fingerprint : 0,
        .watch_fd = round->keeper->watch_fd,
    };

    if (!cannot_be_sized(cluster, record, &cluster->size))
        cluster_size(cluster->owner, &query, &cluster->size);
    if (!cluster->size.unchanged)
        record->retry_usec = cluster->size.fingerprint && (cluster->size.fault == FAULT_CONFIG ||
                                                           cluster->size.fault == FAULT_PROBE)
                                 ? now_usec() + RETRY_USEC
                                 : 0;
    cluster_take_size(cluster, record);
}

/* Whoever names a size for a cluster knows best, though a pending change may want more. */
static void take_asked_size(const Round *round, Cluster *cluster)
{
    const Request *request = round->request;
    Size *size = &cluster->size;
    bool agrees = size->sizing == SIZING_EXACT && size->memory.huge_pages != HUGE_PAGES_OFF &&
                  host_find_pool(&round->host, size->memory.page_bytes) ==
                      host_find_pool(&round->host, request->page_bytes);

    size->segment_bytes = MAX(request->size_bytes, agrees ? size->segment_bytes : 0);
    size->sizing = SIZING_EXACT;
    size->fault = FAULT_NONE;
    size->memory =
        (MemorySettings){ size->memory.shared_buffers_bytes, HUGE_PAGES_TRY, request->page_bytes, false };
}

void round_size(Round *round)
{
    FOR_EACH(cluster, round->clusters, round->cluster_count) {
        bool is_asked = cluster == round->asked;
        if (cluster_skip(round, cluster) == SKIPPED_NO_CLUSTER)
            continue;
        if (cluster->record != NO_RECORD)
            size_cluster(round, cluster, &round->state.records[cluster->record]);
        else if (is_asked && may_reserve(round->keeper->config, round->request->uid) &&
                 (round->request->uid == 0 || round->request->uid == cluster->owner.uid))
            size_cluster(round, cluster, &(Record){ 0 });
        if (is_asked && round->request->size_bytes)
            take_asked_size(round, cluster);
    }
}
