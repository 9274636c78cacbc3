#include "keeper/pass.h"

/* A running daemon sees a server's start by its next tick. If a start is first seen more than this many
 * seconds after it happened, no daemon was watching, and the pool's present counters cannot tell why that
 * server got no huge pages. */
#define FRESH_SEC 60

static const char *why_no_growth(ReasonId shortfall)
{
    switch (shortfall) {
    case REASON_MAX_MEMORY:
        return "max_memory kept the pool from growing";
    case REASON_KEEP_AVAILABLE:
        return "keep_available kept the pool from growing";
    case REASON_COMMIT_LIMIT:
        return "the kernel's CommitLimit kept the pool from growing";
    case REASON_KERNEL_SHORT:
        return "the kernel had not supplied more";
    case REASON_INTERRUPTED:
        return "the pool's growth had been interrupted";
    case REASON_DEADLINE:
        return "the pool's growth had run out of time";
    case REASON_NOT_FOLLOWING:
        return "the daemon was not growing the pool by itself";
    default:
        return NULL;
    }
}

static Reason explain_by_settings(const Size *size)
{
    if (size->has_passing_options)
        return reason_make(REASON_PASSING_OPTIONS, "",
                           "it had one-off options on its command line, such as -c huge_pages=off");
    if (size->sizing != SIZING_NONE && size->memory.huge_pages == HUGE_PAGES_OFF)
        return reason_make(REASON_HUGE_PAGES_OFF, "", "it had huge_pages = off");
    if (size->memory.sysv)
        return reason_make(REASON_SYSV, "", "it had shared_memory_type = sysv");
    return (Reason){ 0 };
}

static Reason explain_short_pool(const FellBack *start, const Verdict *verdict, const Host *host,
                                 uint64_t others, const char *counts)
{
    /* This explains why a server found too few huge pages at its start. It started while the previous plan
     * was in force, so that plan's reason for not growing the pool is the one to give: say, that the pool had
     * reached the config's limit max_memory. The record has that reason. Only if it has none is the present
     * plan's reason given. */
    ReasonId shortfall =
        why_no_growth(verdict->record.shortfall) ? verdict->record.shortfall : verdict->share.shortfall;
    uint64_t lacking = start->pages - start->available;

    if (why_no_growth(verdict->share.shortfall))
        lacking = MIN(lacking, verdict_lacks_within_limits(verdict, &verdict->share, host));
    if (others && others >= lacking)
        return reason_make(REASON_PAGES_TAKEN, "", "%s, since other processes had mapped %" PRIu64 "%s%s",
                           counts, others, why_no_growth(shortfall) ? " and " : "",
                           why_no_growth(shortfall) ?: "");
    if (why_no_growth(shortfall))
        return reason_make(shortfall, "", "%s; %s", counts, why_no_growth(shortfall));
    return reason_make(REASON_POOL_SHORT, "", "%s; it started before the pool had grown for it", counts);
}

static Reason explain_by_pool(const FellBack *start, const Verdict *verdict, const Plan *plan,
                              const Host *host, size_t p)
{
    const Usage *usage = &verdict->consumer->usage;
    ReasonId in_the_way = verdict->now.reason.id;
    uint64_t delay_sec = size_sub(usage->seen_sec, start->time_sec);
    Message need = message_format("it needed %s", PAGES(start->pages, host->pools[p].page_bytes));
    Message counts =
        message_format("%s, and the pool had %" PRIu64 " available", need.text, start->available);

    if (delay_sec > FRESH_SEC)
        return reason_make(REASON_NOT_SEEN, "", "%s, and hugekeep was not watching the pool then", need.text);
    if (in_the_way == REASON_CGROUP_LIMIT)
        return reason_make(in_the_way, "", "%s; its control group's limit allowed too few", counts.text);
    if (in_the_way == REASON_NUMA_SHORT)
        return reason_make(in_the_way, "", "%s; too few were on its NUMA nodes", counts.text);
    if (start->available < start->pages)
        return explain_short_pool(start, verdict, host, plan->pools[p].ledger.others, counts.text);
    if (verdict->now.unclaimed + verdict->mapped.in[p] < start->pages)
        return reason_make(REASON_POOL_SHORT, "",
                           "%s, but %" PRIu64 " of those were set aside for others, which left too few",
                           counts.text, size_sub(verdict->now.available, verdict->now.unclaimed));
    return reason_make(REASON_NOT_SEEN, "",
                       "%s, and the pool had enough again when hugekeep looked, %" PRIu64 " s later",
                       need.text, delay_sec);
}

static void note_start(Verdict *verdict, const Plan *plan, const Host *host)
{
    const Usage *usage = &verdict->consumer->usage;
    Record *record = &verdict->record;
    int p = host_find_pool(host, verdict->size.memory.page_bytes);

    if (!usage->settled || p < 0)
        return;
    if (!usage->ordinary_bytes)
        record->fell_back = (FellBack){ 0 };
    if (!usage->ordinary_bytes || record->fell_back.pid == usage->pid)
        return;

    const Pool *pool = &host->pools[p];
    FellBack start = { .pid = usage->pid,
                       .time_sec = usage->started_sec,
                       .pages =
                           pages_for(size_add(usage->huge_bytes, usage->ordinary_bytes), pool->page_bytes),
                       .available = pool_available(pool) + verdict->mapped.in[p] };

    Reason reason = explain_by_settings(&verdict->size);
    if (reason.id == REASON_NONE)
        reason = explain_by_pool(&start, verdict, plan, host, (size_t)p);
    start.id = reason.id;
    SET(start.cause, reason.cause);
    record->fell_back = start;
}

void fell_back_note(Plan *plan, const Host *host)
{
    FOR_EACH_IN(verdict, plan->verdicts)
        if (verdict->consumer && plan->occasion.serves_needs)
            note_start(verdict, plan, host);
}
