#include "plan/needs.h"

#include <limits.h>

static bool is_starting(const Verdict *verdict, const Host *host)
{
    return verdict->record.identity.kind == CONSUMER_CLUSTER && verdict->record.until_usec > host->now_usec;
}

static bool uses_huge_pages(const Size *size)
{
    return size->sizing != SIZING_NONE && size->memory.huge_pages != HUGE_PAGES_OFF && !size->memory.sysv;
}

Reason needs_no_such_pool(const Host *host, uint64_t page_bytes, ConsumerKind kind)
{
    char offered[128] = "";

    if (!host->pool_count)
        return reason_make(kind == CONSUMER_CLUSTER ? REASON_NO_HUGETLB : REASON_NO_PAGE_SIZE,
                           "Boot one that is built with CONFIG_HUGETLBFS.",
                           "this kernel has no huge page pools");
    FOR_EACH(pool, host->pools, host->pool_count)
        SET(offered, PATH("%s%s%s", offered, offered[0] ? ", " : "", SIZE(pool->page_bytes)));
    if (kind == CONSUMER_CLUSTER)
        return reason_make(REASON_NO_PAGE_SIZE, "Set one of those, or 0. Then run " RUN_APPLY ".",
                           "its huge_page_size is %s, but this kernel offers %s", SIZE(page_bytes), offered);
    const char *then = kind == CONSUMER_RESERVE ? " Then run " RUN_APPLY "." : "";
    return reason_make(REASON_NO_PAGE_SIZE, PATH("Choose a page size that it offers: %s.%s", offered, then),
                       "this kernel has no huge pages of %s", SIZE(page_bytes));
}

/* Why its own settings keep it off the pools. */
static Reason settings_reason(const Verdict *verdict, const Host *host)
{
    const MemorySettings *memory = &verdict->size.memory;

    if (memory->huge_pages == HUGE_PAGES_OFF)
        return reason_make(REASON_HUGE_PAGES_OFF, "", "has huge_pages = off");
    if (memory->sysv)
        return reason_make(REASON_SYSV,
                           "Set `shared_memory_type = mmap` in its config. Then run " RUN_APPLY ".",
                           "has shared_memory_type = sysv, with which PostgreSQL uses no huge pages");
    if (verdict->pool < 0)
        return needs_no_such_pool(host, memory->page_bytes, verdict->record.identity.kind);
    return (Reason){ 0 };
}

static Reason find_dormancy(const Verdict *verdict)
{
    const Consumer *consumer = verdict->consumer;

    if (consumer->dormancy.id == REASON_NONE && verdict->record.dormant)
        return reason_make(REASON_NOT_STARTED_AT_BOOT, "", "was not due to start when it could last be seen");
    return consumer->dormancy;
}

static void decide_whether_to_serve(Verdict *verdict, const Host *host)
{
    const Consumer *consumer = verdict->consumer;
    const Size *size = &verdict->size;
    Reason dormancy = find_dormancy(verdict);
    bool is_dormant = dormancy.id != REASON_NONE && !consumer->usage.pid && !is_starting(verdict, host);

    verdict->skipped = consumer->exclusion;
    if (verdict->skipped.id == REASON_NONE && verdict->record.released)
        verdict->skipped = reason_make(
            REASON_RELEASED, "It gets pages when asked for, by its unit or `hugekeep ask --reserve`.",
            "was released");
    if (verdict->skipped.id != REASON_NONE)
        return;

    verdict->is_due = !is_dormant;
    if (size->sizing != SIZING_NONE)
        verdict->skipped = settings_reason(verdict, host);
    if (verdict->skipped.id == REASON_NONE && is_dormant)
        verdict->skipped = dormancy;
    if (verdict->skipped.id != REASON_NONE)
        return;

    verdict->wants_pages = size->sizing != SIZING_NONE;
    if (!verdict->wants_pages && size->problem.id != REASON_NONE)
        verdict->skipped =
            reason_make(size->problem.id, size->problem.remedy, "cannot be sized: %s", size->problem.cause);
}

/* Nothing could be seen of its server, or of the cluster at all. */
static bool is_out_of_sight(const Consumer *consumer)
{
    return !consumer || (consumer->usage.pid ? !consumer->usage.visible : consumer->is_unseen);
}

static bool last_server_lives(const Verdict *verdict, const Consumers *consumers)
{
    return verdict->record.identity.kind == CONSUMER_CLUSTER &&
           consumers_have_live_server(consumers, verdict->record.pid);
}

static Pages find_mapped(const Verdict *verdict, const Consumers *consumers, const Host *host)
{
    const Consumer *consumer = verdict->consumer;
    Pages mapped = { 0 };

    if (!is_out_of_sight(consumer)) {
        int pool = host_find_pool(host, consumer->usage.page_bytes);
        if (pool >= 0)
            mapped.in[pool] = pages_for(consumer->usage.huge_bytes, consumer->usage.page_bytes);
    } else if (last_server_lives(verdict, consumers)) {
        mapped = verdict->record.mapped;
    }
    /* Its mappings are hidden, but it is on huge pages: most likely on those that it was to have. */
    if (consumer && !consumer->usage.visible && consumer->usage.touches_huge_pages &&
        pages_are_none(&mapped)) {
        mapped = verdict->record.grant;
        if (verdict->pool >= 0 && !mapped.in[verdict->pool])
            mapped.in[verdict->pool] = verdict->pages;
    }
    for (size_t p = 0; p < host->pool_count; p++)
        mapped.in[p] = MIN(mapped.in[p], pool_in_use(&host->pools[p]));
    return mapped;
}

void needs_assess(Verdict *verdict, const Consumers *consumers, const Host *host)
{
    const Size *size = &verdict->size;
    uint64_t bytes = size_add(size->segment_bytes, verdict->consumer ? verdict->consumer->extra_bytes : 0);

    verdict->pool = size->sizing == SIZING_NONE ? -1 : host_find_pool(host, size->memory.page_bytes);
    if (uses_huge_pages(size) && verdict->pool >= 0)
        verdict->pages = pages_for(bytes, host->pools[verdict->pool].page_bytes);
    verdict->mapped = find_mapped(verdict, consumers, host);

    if (verdict->consumer)
        decide_whether_to_serve(verdict, host);
    else
        verdict->wants_pages = verdict->record.identity.kind == CONSUMER_ALLOCATION && verdict->pages;
}

/* After a backend's crash, all of a running server's pages look free for a moment. */
static bool may_be_about_to_map(const Verdict *verdict, const Consumers *consumers)
{
    const Consumer *consumer = verdict->consumer;

    if (!consumer || verdict->asks_by_itself)
        return false;
    if (consumer->usage.pid)
        return !consumer->usage.settled;
    return consumer->is_unseen && last_server_lives(verdict, consumers);
}

/* It comes last, so that what is likely its successor gets its pages. */
static bool may_be_left_behind(const Verdict *verdict)
{
    return verdict->consumer && verdict->consumer->may_be_upgraded && !verdict->consumer->usage.pid;
}

static GrantRule rule_when_asked(const Verdict *verdict, Mandate mandate)
{
    if (mandate.reviews_all || verdict->request)
        return GRANT_REVIEWED;
    bool is_gone = !verdict->consumer && verdict->record.identity.kind == CONSUMER_CLUSTER;
    if (is_gone || verdict->skipped.id == REASON_NOT_STARTED_AT_BOOT)
        return GRANT_SPARE;
    return verdict->wants_pages ? GRANT_KEPT : GRANT_PINNED;
}

static GrantRule grant_rule(const Verdict *verdict, const Consumers *consumers, const Host *host,
                            const Intent *intent, Mandate mandate)
{
    bool starting = is_starting(verdict, host);

    if (may_be_about_to_map(verdict, consumers))
        return GRANT_LIVE;
    if (intent->occasion == OCCASION_RELEASE && (verdict->request || !intent->request_count))
        return GRANT_REVIEWED;
    if (!mandate.serves_needs || verdict->record.identity.kind == CONSUMER_ALLOCATION)
        return GRANT_PINNED;
    /* Unknown is not zero. A cluster that this look did not find may have asked since the look began. */
    if ((verdict->is_due && verdict->size.sizing == SIZING_NONE) || (!verdict->consumer && starting))
        return GRANT_PINNED;
    if (verdict->wants_pages && may_be_left_behind(verdict) && !starting)
        return GRANT_REVIEWED;
    if (mandate.growth == GROW_FREELY)
        return rule_when_asked(verdict, mandate);
    bool has_successor = verdict->skipped.id == REASON_NOT_STARTED_AT_BOOT && verdict->consumer->is_replaced;
    return has_successor ? GRANT_SPARE : GRANT_PINNED;
}

Demand needs_demand(const Verdict *verdict, const Consumers *consumers, const Host *host,
                    const Intent *intent, Mandate mandate)
{
    const Consumer *consumer = verdict->consumer;
    const Record *record = &verdict->record;
    Demand demand = { .kind = record->identity.kind,
                      .name = record->identity.name,
                      .pool = (size_t)MAX(verdict->pool, 0) };

    /* What is not ours counts among the others. */
    if (!verdict_is_managed(verdict))
        return demand;

    demand.pages = verdict->wants_pages && mandate.serves_needs ? verdict->pages : 0;
    demand.mapped = verdict->mapped;
    demand.rule = grant_rule(verdict, consumers, host, intent, mandate);
    demand.starting = is_starting(verdict, host);
    demand.takes_part = verdict->request && verdict->request->takes_part;
    demand.version = verdict->size.version;
    if (!intent->memory_bytes) {
        /* Pages that it took from a neighbour are its own only for as long as it runs on them. */
        bool has_let_go = record->overdrawn && !is_out_of_sight(consumer) && !consumer->usage.pid;
        demand.had = has_let_go ? record->promised : record->grant;
        demand.promised = record->promised;
    }
    demand.was_refused = record->shortfall == REASON_KERNEL_SHORT && intent->occasion != OCCASION_START &&
                         (verdict->size.is_unchanged || demand.kind != CONSUMER_CLUSTER);
    if (consumer) {
        demand.running = consumer->usage.pid != 0;
        demand.on_small_pages =
            consumer->usage.settled && (!consumer->usage.huge_bytes || consumer->usage.ordinary_bytes);
        demand.priority = may_be_left_behind(verdict) ? INT_MIN : consumer->priority;
    }
    return demand;
}
