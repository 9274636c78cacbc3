#include "plan/settle.h"

#include "plan/fit.h"
#include "plan/neighbours.h"

/* A grant that is not under review is still owed where it cannot be made good now. */
static Pages owed_pages(const Demand *demands, size_t count, const Demand *demand, Mandate mandate)
{
    Pages owed = { 0 };

    if (demand->rule == GRANT_PINNED && !mandate.reviews_all)
        return demand->had;
    if (demand->rule == GRANT_KEPT && !neighbours_outranked(demands, count, demand))
        owed.in[demand->pool] = MIN(demand->pages, demand->had.in[demand->pool]);
    return owed;
}

static Pages next_promise(const Verdict *verdict, const Demand *demands, size_t count, const Demand *demand,
                          Mandate mandate)
{
    /* Where its need is not known or not looked at, nothing has changed. */
    if (!demand->pages && (demand->rule == GRANT_PINNED || demand->rule == GRANT_LIVE))
        return demand->promised;
    if (verdict->record.released)
        return (Pages){ 0 };
    return neighbours_next_promise(demands, count, demand, mandate);
}

void settle_grants(Verdicts *verdicts, Demand *demands, const Conditions *conditions, const Intent *intent,
                   const Pages *targets)
{
    const Host *host = conditions->host;
    size_t count = verdicts->count;
    AUTO_FREE Cover *covers = fit_cover(host, targets, &conditions->others, demands, count);

    for (size_t i = 0; i < count; i++) {
        Verdict *verdict = &verdicts->items[i];
        Demand *demand = &demands[i];
        bool is_admitted = demand->pages && demand_is_served(demand);
        ReasonId stopped = reason_of_stop(conditions->outcome.pools[demand->pool].growth);

        verdict->covered = is_admitted && covers[i].covered;
        if (verdict->covered) {
            demand->shortfall = REASON_NONE;
        } else if (is_admitted) {
            demand->shortfall = stopped == REASON_NONE ? REASON_PAGES_TAKEN : stopped;
            demand->room_bytes = size_mul(covers[i].usable, host->pools[demand->pool].page_bytes);
        }

        /* A look changes no grant. */
        verdict->grant = demand->had;
        verdict->promised = verdict->record.promised;
        verdict->overdrawn = verdict->record.overdrawn;
        if (!occasion_writes(intent->occasion))
            continue;
        Pages owed = owed_pages(demands, count, demand, conditions->mandate);
        for (size_t p = 0; p < host->pool_count; p++)
            verdict->grant.in[p] = MAX(demand->held.in[p], owed.in[p]);
        verdict->promised = next_promise(verdict, demands, count, demand, conditions->mandate);
        verdict->overdrawn = neighbours_overdrawn(demands, count, demand) ||
                             (verdict->record.overdrawn && demand->rule == GRANT_LIVE);
    }
}

static uint64_t problem_hash(const Size *size)
{
    return size->problem.id == REASON_NONE ? 0 : hash_text(HASH_START, size->problem.cause) >> 1;
}

Record settle_record(const Verdict *verdict, const Demand *demand)
{
    const Consumer *consumer = verdict->consumer;
    Record record = verdict->record;

    record.grant = verdict->grant;
    record.promised = verdict->promised;
    record.overdrawn = verdict->overdrawn;
    record.mapped = verdict->mapped;
    record.shortfall = demand->shortfall;
    record.fell_back.is_logged = true;
    record.logged_problem = problem_hash(&verdict->size);
    if (consumer && (consumer->usage.pid || !consumer->is_unseen))
        record.pid = consumer->usage.pid;
    return record;
}

bool settle_is_news(const Verdict *verdict, const Demand *demand)
{
    uint64_t problem = problem_hash(&verdict->size);

    return demand->shortfall != verdict->record.shortfall ||
           (problem && problem != verdict->record.logged_problem) ||
           (verdict->covered && demand->pages > demand->had.in[demand->pool]);
}
