#include "plan/idle.h"

static bool is_gone(const Verdict *verdict, const Consumers *consumers)
{
    const Record *record = &verdict->record;
    bool runs = consumers_have_live_server(consumers, record->pid) ||
                (verdict->consumer && verdict->consumer->usage.pid);

    return !runs && words_have(&consumers->gone, record->identity.data_directory);
}

/* Rule 6: where its size is only the last that was known, or its server cannot be seen, nothing is idle. */
static bool is_in_plain_sight(const Verdict *verdict)
{
    const Consumer *consumer = verdict->consumer;
    Sizing sizing = verdict->size.sizing;

    return consumer && consumer->is_managed && !consumer->is_unseen && !verdict->is_about_to_map &&
           (sizing == SIZING_EXACT || sizing == SIZING_ESTIMATE);
}

/* Its grant beyond what it has mapped and beyond its next start. */
static Pages find_unneeded(const Verdict *verdict, bool will_start)
{
    Pages needed = verdict->mapped, unneeded;

    if (will_start)
        needed.in[verdict->pool] = MAX(needed.in[verdict->pool], verdict->pages);
    for (size_t p = 0; p < POOLS_MAX; p++)
        unneeded.in[p] = size_sub(verdict->record.grant.in[p], needed.in[p]);
    return unneeded;
}

uint64_t idle_return(Verdict *verdict, const Consumers *consumers, const Host *host, const Policy *policy)
{
    Record *record = &verdict->record;
    bool may_return = policy->follow && policy->return_after_usec != RETURN_NEVER &&
                      verdict_kind(verdict) == CONSUMER_CLUSTER && !verdict->is_starting;
    bool gone = may_return && is_gone(verdict, consumers);
    Pages before = TAKE(record->unneeded, (Pages){ 0 });

    if (gone || (may_return && is_in_plain_sight(verdict)))
        record->unneeded = find_unneeded(verdict, !gone && verdict_may_start(verdict));
    if (!gone && pages_are_none(&record->unneeded)) {
        record->unneeded_usec = 0;
        return 0;
    }

    /* Each page gets the whole wait. */
    for (size_t p = 0; p < host->pool_count; p++)
        if (!record->unneeded_usec || record->unneeded.in[p] > before.in[p])
            record->unneeded_usec = host->now_usec;
    uint64_t due_usec = size_add(record->unneeded_usec, policy->return_after_usec);
    if (due_usec > host->now_usec)
        return due_usec;

    for (size_t p = 0; p < host->pool_count; p++)
        record->grant.in[p] -= TAKE(record->unneeded.in[p], 0);
    /* A section may still name it. Its last size must not bring the pages back while it stays gone. */
    if (gone && verdict->wants_pages) {
        verdict->wants_pages = false;
        verdict->need = 0;
        verdict->skipped =
            reason_make(REASON_MISSING, verdict->size.problem.remedy,
                        "%s is gone, so its pages have gone back", record->identity.data_directory);
    }
    return 0;
}
