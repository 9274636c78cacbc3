/* Joins what the sources see with what is remembered, and chooses the size to plan with: rule 6. */
#include "plan/steps.h"

#define RETRY_USEC SECONDS(60)

static void note_sighting(Record *record, const Consumer *consumer)
{
    const Identity *seen = &consumer->identity;

    /* While a cluster's data is away, as in a restore, its config and binary are only guessed. The remembered
     * ones are better. */
    if (consumer->exists || !record->existed)
        record->identity = *seen;
    SET(record->identity.name, seen->name);
    record->identity.named_by_conf = seen->named_by_conf;
    record->identity.takes_unnamed = seen->takes_unnamed;

    if (!consumer->is_unseen && !consumer->is_start_unknown)
        record->dormant = consumer->dormancy.id != REASON_NONE;
    record->ran |= consumer->ran_this_boot;
    if (consumer->usage.settled)
        record->until_usec = 0;
    if (consumer->usage.pid && consumer->usage.pid != record->pid)
        record->released = false;
}

/* Whether `fresh` is an estimate that says something of the next start. One that stands in for a failed probe
 * does, unless PostgreSQL refused the config: no start will happen with those settings. */
static bool has_usable_estimate(const Size *fresh)
{
    return fresh->sizing == SIZING_ESTIMATE && fresh->problem.id != REASON_CONFIG_ERROR;
}

/* The settings have changed since the last exact size, and by the estimate they need more than `last`. */
static bool has_outgrown(const Record *record, const Size *last, const Size *fresh)
{
    return fresh->fingerprint != record->good_fingerprint && fresh->segment_bytes > last->segment_bytes;
}

/* Whether to plan with the remembered size (rule 6). It is used if there is no fresh size. An exact one is
 * also preferred to the estimate that stands in for a failed probe, unless the settings have changed and that
 * estimate is larger, as after shared_buffers was raised. */
static bool last_size_stands(const Record *record, const Size *fresh)
{
    const Size *last = &record->size;

    if (last->sizing == SIZING_NONE)
        return false;
    if (fresh->sizing == SIZING_NONE)
        return true;
    if (last->sizing != SIZING_EXACT || fresh->problem.id == REASON_NONE ||
        fresh->problem.id == REASON_NO_BINARY)
        return false;
    return !(has_usable_estimate(fresh) && has_outgrown(record, last, fresh));
}

/* Puts the fresh size in the record and returns false. If the remembered size is to be kept instead, as after
 * a failed probe, this notes the fresh try's problem beside it and returns true. */
static bool note_size(Record *record, const Consumer *consumer, uint64_t now_usec)
{
    const Size *fresh = &consumer->size;
    ReasonId problem = fresh->problem.id;

    /* A probe that failed may work once a missing library is installed, though no file that we watch has
     * changed. */
    bool is_worth_retrying =
        fresh->fingerprint &&
        (problem == REASON_CONFIG_ERROR || problem == REASON_PROBE_FAILED || problem == REASON_NO_ANSWER);
    record->retry_usec = is_worth_retrying ? now_usec + RETRY_USEC : 0;

    if (!last_size_stands(record, fresh)) {
        record->size = *fresh;
        record->existed = consumer->exists;
        if (fresh->sizing == SIZING_EXACT)
            record->good_fingerprint = fresh->fingerprint;
        return false;
    }
    if (has_usable_estimate(fresh))
        record->size.memory = fresh->memory;
    record->size.problem = fresh->problem;
    record->size.start_fails = fresh->start_fails;
    record->size.fingerprint = fresh->fingerprint;
    return true;
}

static void choose_size(Verdict *verdict, uint64_t began_usec, uint64_t now_usec)
{
    const Size *fresh = &verdict->consumer->size;
    Record *record = &verdict->record;
    bool is_earlier;

    /* The fresh size is ignored if the cluster was not sized again, or if the record's size is newer: passes
     * run side by side, so a look that began after ours may have been saved first. */
    if (fresh->is_unchanged || record->sized_usec > began_usec) {
        /* The record's size is used as it is. `is_earlier` says whether that size dates from before a try at
         * sizing that failed. The record has the `problem` and `fingerprint` of the latest try, even where it
         * kept an older size. With a problem, an exact size must be an older one, since a failed try gives at
         * best an estimate. So must a size with no fingerprint, since that try could not even read the
         * files. */
        is_earlier = record->size.problem.id != REASON_NONE &&
                     (record->size.sizing == SIZING_EXACT || !record->size.fingerprint);
    } else {
        is_earlier = note_size(record, verdict->consumer, now_usec);
        record->sized_usec = began_usec;
    }

    verdict->size = record->size;
    verdict->size.is_unchanged = fresh->is_unchanged;
    verdict->size.has_passing_options = fresh->has_passing_options;
    verdict->size.max_connections = fresh->max_connections;
    if (fresh->place[0])
        SET(verdict->size.place, fresh->place);
    if (is_earlier && verdict->size.sizing != SIZING_NONE) {
        verdict->size.sizing = SIZING_LAST;
        verdict->size.has_extension_bytes = false;
    }
}

/* For a request with a size, as from a server that has libhugekeep.so preloaded. The server asks for the very
 * size that it is about to map, so that size is used. The probed size in `size` stays only if it is larger
 * and has the same page size: the config has then been edited, and the next restart will need more. */
static void take_asked_size(Size *size, const Request *request, const Host *host)
{
    bool agrees = size->sizing == SIZING_EXACT && size->memory.huge_pages != HUGE_PAGES_OFF &&
                  host_find_pool(host, size->memory.page_bytes) == host_find_pool(host, request->page_bytes);

    size->segment_bytes = MAX(request->size_bytes, agrees ? size->segment_bytes : 0);
    size->sizing = SIZING_EXACT;
    size->problem = (Reason){ 0 };
    size->memory =
        (MemorySettings){ size->memory.shared_buffers_bytes, HUGE_PAGES_TRY, request->page_bytes, false };
}

/* For a cluster that asks for its pages although PostgreSQL rejected its config in the probe. The real start
 * may still succeed, since the probe may merely lack something that the unit sets, such as a library path. So
 * if the estimate for the new settings is larger than the remembered size, the estimate is used. */
static void allow_for_refused_settings(Verdict *verdict)
{
    const Size *fresh = &verdict->consumer->size;

    if (fresh->sizing == SIZING_ESTIMATE && fresh->problem.id == REASON_CONFIG_ERROR &&
        has_outgrown(&verdict->record, &verdict->size, fresh))
        verdict->size = *fresh;
}

static void take_request(Verdict *verdict, const Request *request, const Occasion *occasion, const Host *host)
{
    Record *record = &verdict->record;

    verdict->request = request;
    if (request->size_bytes)
        take_asked_size(&verdict->size, request, host);
    else if (occasion->reserves && verdict->consumer)
        allow_for_refused_settings(verdict);
    if (occasion->reserves) {
        record->until_usec = host->now_usec + ASKED_USEC;
        record->released = false;
    } else if (occasion->releases) {
        *record = (Record){ record->identity, .grant = record->grant, .mapped = record->mapped,
                            .pid = record->pid, .released = true };
    }
}

/* The keys before any [section] of hugekeep.conf can set pages aside for a cluster that does not exist yet.
 * If `record` is such a placeholder and those keys now apply to a real cluster, that cluster takes over its
 * grant and promise, so that the pages are not set aside twice. Returns true in that case. */
static bool pass_grant_on(Verdicts *verdicts, const Record *record)
{
    if (!record->identity.takes_unnamed || record->existed)
        return false;
    FOR_EACH_IN(heir, *verdicts) {
        if (!heir->consumer || !heir->consumer->is_managed || !heir->consumer->identity.takes_unnamed)
            continue;
        for (size_t p = 0; p < POOLS_MAX; p++) {
            heir->record.grant.in[p] = MAX(heir->record.grant.in[p], record->grant.in[p]);
            heir->record.promised.in[p] = MAX(heir->record.promised.in[p], record->promised.in[p]);
        }
        return true;
    }
    return false;
}

static void add_unpaired(Verdicts *verdicts, const State *state, const Pairing *pairings)
{
    size_t consumer_count = verdicts->count;

    FOR_EACH_IN(record, state->records) {
        bool is_paired = false;
        FOR_EACH(pairing, pairings, consumer_count)
            is_paired |= pairing->record == record;
        if (!is_paired && !pass_grant_on(verdicts, record))
            *ADD_TO(*verdicts) = (Verdict){ .record = *record, .size = record->size };
    }
}

Verdicts recall_consumers(const Consumers *consumers, const Host *host, const State *state,
                          const Intent *intent)
{
    AUTO_FREE Pairing *pairings = state_pair(state, consumers->items, consumers->count);
    Verdicts verdicts = { 0 };

    for (size_t c = 0; c < consumers->count; c++) {
        const Record *old = pairings[c].record;
        Verdict *verdict = ADD_TO(verdicts);

        verdict->consumer = &consumers->items[c];
        if (old && pairings[c].grant_only)
            verdict->record = (Record){ .grant = old->grant, .promised = old->promised };
        else if (old)
            verdict->record = *old;
        /* `hugekeep plan -c NAME=VALUE` asks what the cluster would need with other settings. The remembered
         * size is for its real settings, so it must not stand in if sizing fails. */
        if (verdict->consumer->is_imagined)
            verdict->record.size = (Size){ 0 };
        note_sighting(&verdict->record, verdict->consumer);
        choose_size(verdict, consumers->began_usec, host->now_usec);
        /* A cluster whose pages `release --cluster` gave up gets them again at the next plan that serves
         * everyone, such as an `apply`. A status does not count. */
        if (occasion_is_whole_plan(intent->occasion) && !intent->occasion->is_status)
            verdict->record.released = false;
    }
    add_unpaired(&verdicts, state, pairings);
    /* `plan --memory` is for another host, which has none of this one's pages. */
    if (intent->memory_bytes)
        FOR_EACH_IN(verdict, verdicts)
            verdict->record.grant = verdict->record.promised = (Pages){ 0 };

    for (size_t r = 0; r < intent->request_count; r++) {
        const Match *match = &consumers->matches[r];
        if (match->code < 0 || !match->has_consumer || match->consumer >= verdicts.count)
            continue;
        verdicts.items[match->consumer].asks_by_itself |= match->by_itself;
        take_request(&verdicts.items[match->consumer], &intent->requests[r], intent->occasion, host);
    }
    return verdicts;
}
