#include "plan/grants.h"

#include "plan/claims.h"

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

/* A cluster that was refused can still restart, on a stopped neighbour's pages. It has them while it runs,
 * but they earn it no promise, so the neighbour has them again once it stops. */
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

/* Promises that do not fit together would be decided anew at each boot. So one ends where a plan that someone
 * asked for has no room for it. It does not end because memory was short for a moment, or because a neighbour
 * has helped itself. */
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
    if (verdict->covered)
        return runs_on_neighbours_pages(verdicts, verdict);
    if (verdict->need)
        return !loses_promise(verdicts, verdict, occasion);
    /* Where its need is not known or not looked at, nothing has changed. */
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
