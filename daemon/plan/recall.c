/* Joins what the sources see with what is remembered, and chooses the size to plan with: rule 6. */
#include "plan/steps.h"

#define RETRY_USEC SECONDS(60)

static void note_sighting(Record *record, const Consumer *consumer)
{
    const Identity *seen = &consumer->identity;

    /* While its data is away, as in a restore, the paths that led to it are worth more than the guesses. */
    if (consumer->exists || !record->existed)
        record->identity = *seen;
    SET(record->identity.name, seen->name);
    record->identity.named_by_conf = seen->named_by_conf;
    record->identity.takes_unnamed = seen->takes_unnamed;

    if (!consumer->is_unseen)
        record->dormant = consumer->dormancy.id != REASON_NONE;
    record->ran |= consumer->ran_this_boot;
    if (consumer->usage.settled)
        record->until_usec = 0;
    if (consumer->usage.pid && consumer->usage.pid != record->pid)
        record->released = false;
}

/* A probe can fail where the server would not, so its settings still count. Those of a config that the
 * server refuses do not: that start will not happen. */
static bool has_usable_estimate(const Size *fresh)
{
    return fresh->sizing == SIZING_ESTIMATE && fresh->problem.id != REASON_CONFIG_ERROR;
}

/* The settings have changed since the last exact size, and by the estimate they need more than `last`. */
static bool has_outgrown(const Record *record, const Size *last, const Size *fresh)
{
    return fresh->fingerprint != record->good_fingerprint && fresh->segment_bytes > last->segment_bytes;
}

/* Unknown is not zero: where the fresh size is in doubt, the last exact one stands unless it is outgrown. */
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

/* Returns whether the size in the record is an earlier one. */
static bool note_size(Record *record, const Consumer *consumer, uint64_t now_usec)
{
    const Size *fresh = &consumer->size;
    ReasonId problem = fresh->problem.id;

    /* What failed may work once a library is installed, though nothing that we see has changed. */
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

    /* Looks run side by side, so one that began later may have been recorded first. */
    if (fresh->is_unchanged || record->sized_usec > began_usec) {
        /* A size without a fingerprint was kept when its files could not be read. */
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

/* Whoever names a size for a cluster knows best, though a pending change may want more. */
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

/* Someone is about to start it, so what the probe was refused for may be the probe's own lack, such as a
 * library path that only its unit sets. */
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

/* A record that was only a place for the unnamed keys passes its pages to the cluster that now takes those,
 * so that nothing doubles. */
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
        /* What it needed with other settings says nothing of these. */
        if (verdict->consumer->is_imagined)
            verdict->record.size = (Size){ 0 };
        note_sighting(&verdict->record, verdict->consumer);
        choose_size(verdict, consumers->began_usec, host->now_usec);
        /* `release --cluster` holds until the next whole plan. */
        if (occasion_is_whole_plan(intent->occasion) && !intent->occasion->is_status)
            verdict->record.released = false;
    }
    add_unpaired(&verdicts, state, pairings);
    /* Another host has none of this one's pages. */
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
