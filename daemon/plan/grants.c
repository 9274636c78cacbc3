/* What is remembered of each consumer's share. Its grant is the pages that are set aside for it in this boot.
 * Its promise is the need with which it was last served. The promise outlasts a reboot, so that the next boot
 * knows which cluster has grown (rule 12). */
#include "plan/plan.h"
#include "plan/steps.h"

static bool maps_beyond_promise(const Verdict *verdict, size_t p)
{
    return verdict_is_managed(verdict) && verdict->mapped.in[p] > verdict->record.promised.in[p];
}

const Verdict *grants_find_taker(const Verdicts *verdicts, const Verdict *victim)
{
    if (verdict_has_grown(victim))
        return NULL;
    FOR_EACH_IN(other, *verdicts)
        if (other != victim && maps_beyond_promise(other, victim->pool))
            return other;
    return NULL;
}

/* Whether the cluster seems to run on a neighbour's pages: it has mapped more than its promise, while a
 * neighbour that has not grown, and has at least its priority, has a shortfall. A cluster whose need was
 * refused gets there by restarting while the neighbour is stopped. Its promise must not rise for that, so
 * that the neighbour gets the pages back when this cluster stops. */
static bool runs_on_neighbours_pages(const Verdicts *verdicts, const Verdict *verdict)
{
    if (!maps_beyond_promise(verdict, verdict->pool))
        return false;
    FOR_EACH_IN(other, *verdicts)
        if (other->consumer && other->need && !other->covered && !verdict_has_grown(other) &&
            other->priority >= verdict->priority)
            return true;
    return false;
}

/* Whether a consumer whose need was refused loses its promise too. Say that max_memory is lowered, and only
 * one of two promised clusters still fits. If both kept their promises, each boot would choose between them
 * anew. So a promise ends when max_memory refuses the need on an `apply` or a request. A shortage of memory
 * may pass, and ends a promise only in a whole plan. The promise always stays if a neighbour of no higher
 * priority has mapped the consumer's pages (`taker`). */
static bool loses_promise(const Verdicts *verdicts, const Verdict *verdict, const Occasion *occasion)
{
    const Verdict *taker = grants_find_taker(verdicts, verdict);
    ReasonId shortfall = verdict->share.shortfall;

    if (occasion->growth != GROW_FREELY || (taker && taker->priority <= verdict->priority))
        return false;
    if (shortfall == REASON_KEEP_AVAILABLE || shortfall == REASON_COMMIT_LIMIT)
        return occasion_is_whole_plan(occasion);
    return shortfall == REASON_MAX_MEMORY;
}

static bool keeps_promise_as_it_is(const Verdicts *verdicts, const Verdict *verdict, const Occasion *occasion)
{
    const Verdict *elder = upgrade_find_elder(verdicts, verdict);

    /* `elder` is the old cluster of an upgrade that this cluster is part of. While the old cluster is without
     * its pages, neither cluster's promise changes. So if the upgrade is given up, the old cluster still has
     * its promise, and gets its pages back when it starts again. */
    if (elder && !elder->covered && occasion->serves_needs)
        return true;
    if (verdict->covered)
        return runs_on_neighbours_pages(verdicts, verdict);
    if (verdict->need)
        return !loses_promise(verdicts, verdict, occasion);
    /* A need of 0 may only mean that the consumer was not sized this time. It then keeps its promise, which
     * is its right to the same pages at its next start. That right ends only on an occasion that reviews what
     * is set aside for the consumer, such as `release`. */
    bool is_unknown = !occasion->serves_needs || verdict_is_unsized(verdict);
    return is_unknown && !claims_is_reviewed(verdict, occasion);
}

void grants_update(Verdicts *verdicts, const Occasion *occasion)
{
    FOR_EACH_IN(verdict, *verdicts) {
        verdict->grant = verdict->share.held;
        verdict->promised = verdict->record.promised;
        if (keeps_promise_as_it_is(verdicts, verdict, occasion))
            continue;
        for (size_t p = 0; p < POOLS_MAX; p++)
            verdict->promised.in[p] = MIN(verdict->promised.in[p], verdict->grant.in[p]);
        if (verdict->covered)
            verdict->promised.in[verdict->pool] = MAX(verdict->promised.in[verdict->pool], verdict->need);
    }
}

Record grants_record(const Verdict *verdict)
{
    const Consumer *consumer = verdict->consumer;
    const Reason *problem = &verdict->size.problem;
    Record record = verdict->record;

    record.grant = verdict->grant;
    record.promised = verdict->promised;
    record.mapped = verdict->mapped;
    record.shortfall = verdict->share.shortfall;
    record.fell_back.is_logged = true;
    record.logged_problem = problem->id == REASON_NONE ? 0 : hash_text(HASH_START, problem->cause) >> 1;
    if (consumer && (consumer->usage.pid || !consumer->is_unseen))
        record.pid = consumer->usage.pid;
    return record;
}

static bool is_gone(const Verdict *verdict, const Consumers *consumers)
{
    const Record *record = &verdict->record;
    bool runs = consumers_have_live_server(consumers, record->pid) ||
                (verdict->consumer && verdict->consumer->usage.pid);

    return !runs && words_have(&consumers->gone, record->identity.data_directory);
}

/* Whether this look really knows what the cluster needs and has mapped, so that the rest of its grant may be
 * given back. It does not if the size is only a remembered one, or the server cannot be seen (rule 6). An old
 * cluster whose data files pg_upgrade has handed to the new one has no size, but is known to need nothing. */
static bool is_in_plain_sight(const Verdict *verdict)
{
    const Consumer *consumer = verdict->consumer;
    Sizing sizing = verdict->size.sizing;

    return consumer && consumer->is_managed && !consumer->is_unseen && !verdict->is_about_to_map &&
           (sizing == SIZING_EXACT || sizing == SIZING_ESTIMATE ||
            verdict->size.problem.id == REASON_UPGRADED);
}

/* The part of a cluster's grant that it has neither mapped nor needs for its next start. */
static Pages find_unneeded(const Verdict *verdict, bool will_start)
{
    Pages needed = verdict->mapped, unneeded;

    if (will_start)
        needed.in[verdict->pool] = MAX(needed.in[verdict->pool], verdict->pages);
    for (size_t p = 0; p < POOLS_MAX; p++)
        unneeded.in[p] = size_sub(verdict->record.grant.in[p], needed.in[p]);
    return unneeded;
}

/* How long a cluster's idle pages stay in the pool. The wait is in case a change of settings is undone, or a
 * directory was only moved aside for a moment: on a fragmented host, pages that have gone back may not be had
 * again. The old cluster of an upgrade does not wait once the new one is in service. */
static uint64_t wait_usec(const Verdicts *verdicts, const Verdict *verdict, const Policy *policy)
{
    bool is_retired = verdict->consumer && verdict->consumer->is_retired;

    return is_retired && !upgrade_find_elder(verdicts, verdict) ? 0 : policy->return_after_usec;
}

uint64_t grants_return_idle(const Verdicts *verdicts, Verdict *verdict, const Consumers *consumers,
                            const Host *host, const Policy *policy)
{
    Record *record = &verdict->record;
    bool may_return = policy->follow && policy->return_after_usec != RETURN_NEVER &&
                      verdict_kind(verdict) == CONSUMER_CLUSTER &&
                      !(verdict->consumer && verdict->is_starting);
    bool gone = may_return && is_gone(verdict, consumers);
    Pages before = TAKE(record->unneeded, (Pages){ 0 });

    if (gone || (may_return && is_in_plain_sight(verdict)))
        record->unneeded = find_unneeded(verdict, !gone && verdict_may_start(verdict));
    if (!gone && pages_are_none(&record->unneeded)) {
        record->unneeded_usec = 0;
        return 0;
    }

    /* Pages of the grant that are neither mapped nor needed go back after a wait. There is one timer for them
     * all, so it restarts whenever their number rises, and no page goes back early. */
    for (size_t p = 0; p < host->pool_count; p++)
        if (!record->unneeded_usec || record->unneeded.in[p] > before.in[p])
            record->unneeded_usec = host->now_usec;
    uint64_t due_usec = size_add(record->unneeded_usec, wait_usec(verdicts, verdict, policy));
    if (due_usec > host->now_usec)
        return due_usec;

    for (size_t p = 0; p < host->pool_count; p++)
        record->grant.in[p] -= TAKE(record->unneeded.in[p], 0);
    /* A [cluster] section of hugekeep.conf may still name the deleted data directory. The cluster would then
     * be served again by its remembered size, and get back the pages that it has just lost. */
    if (gone && verdict->wants_pages) {
        verdict->wants_pages = false;
        verdict->need = 0;
        verdict->skipped = reason_make(REASON_MISSING, verdict->size.problem.remedy,
                                       "%s is gone, so its pages have gone back to the kernel",
                                       record->identity.data_directory);
    }
    return 0;
}
