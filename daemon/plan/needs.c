/* Who is to be served, and with how many pages (rule 1). */
#include "plan/steps.h"

#include <limits.h>

static bool uses_huge_pages(const Size *size)
{
    return size->sizing != SIZING_NONE && size->memory.huge_pages != HUGE_PAGES_OFF && !size->memory.sysv;
}

Reason needs_no_such_pool(const Host *host, uint64_t page_bytes, ConsumerKind kind)
{
    char offered[128] = "";

    if (!host->pool_count)
        return reason_make(kind == CONSUMER_CLUSTER ? REASON_NO_HUGETLB : REASON_NO_PAGE_SIZE,
                           "Boot a kernel that is built with CONFIG_HUGETLBFS.",
                           "this kernel has no huge page pools");
    FOR_EACH(pool, host->pools, host->pool_count)
        SET(offered, MESSAGE("%s%s%s", offered, offered[0] ? ", " : "", SIZE(pool->page_bytes)));
    if (kind == CONSUMER_CLUSTER)
        return reason_make(REASON_NO_PAGE_SIZE,
                           "Set huge_page_size to one of those, or to 0. Then run " RUN_APPLY ".",
                           "its huge_page_size is %s, but this kernel offers %s", SIZE(page_bytes), offered);
    const char *then = kind == CONSUMER_RESERVE ? " Then run " RUN_APPLY "." : "";
    return reason_make(REASON_NO_PAGE_SIZE,
                       MESSAGE("Choose a page size that it offers: %s.%s", offered, then),
                       "this kernel has no huge pages of %s", SIZE(page_bytes));
}

/* Why a consumer's own settings keep it off the pools; REASON_NONE if they do not. */
static Reason settings_reason(const Verdict *verdict, const Host *host)
{
    const MemorySettings *memory = &verdict->size.memory;

    if (memory->huge_pages == HUGE_PAGES_OFF)
        return reason_make(REASON_HUGE_PAGES_OFF, "", "needs no huge pages, since it has huge_pages = off");
    if (memory->sysv)
        return reason_make(REASON_SYSV,
                           "Set `shared_memory_type = mmap` in its config. Then run " RUN_APPLY ".",
                           "has shared_memory_type = sysv, with which PostgreSQL uses no huge pages");
    if (!verdict->has_pool)
        return needs_no_such_pool(host, memory->page_bytes, verdict_kind(verdict));
    return (Reason){ 0 };
}

static Reason find_dormancy(const Verdict *verdict)
{
    const Consumer *consumer = verdict->consumer;

    if (consumer->dormancy.id == REASON_NONE && verdict->record.dormant)
        return reason_make(REASON_NOT_STARTED_AT_BOOT, "",
                           "did not start at boot when hugekeep could last read its files");
    return consumer->dormancy;
}

static void decide_whether_to_serve(Verdict *verdict, const Host *host)
{
    const Consumer *consumer = verdict->consumer;
    const Size *size = &verdict->size;
    Reason dormancy = find_dormancy(verdict);
    bool is_dormant = dormancy.id != REASON_NONE && !consumer->usage.pid && !verdict->is_starting;

    verdict->skipped = consumer->exclusion;
    if (verdict->skipped.id == REASON_NONE && verdict->record.released)
        verdict->skipped = reason_on_request(REASON_RELEASED, consumer->identity.name,
                                             "has given its pages up through `hugekeep release`");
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

/* Whether this look could not tell what the consumer has mapped: it was not found again, its server's
 * mappings could not be read, or it could not be looked at at all. */
static bool is_out_of_sight(const Consumer *consumer)
{
    return !consumer || (consumer->usage.pid ? !consumer->usage.visible : consumer->is_unseen);
}

static bool last_server_lives(const Verdict *verdict, const Consumers *consumers)
{
    return verdict_kind(verdict) == CONSUMER_CLUSTER &&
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
    /* The server's mappings cannot be read, but the kernel says that it has huge pages. Those are most likely
     * the ones that were set aside for it. */
    if (consumer && !consumer->usage.visible && consumer->usage.touches_huge_pages &&
        pages_are_none(&mapped)) {
        mapped = verdict->record.grant;
        if (verdict->has_pool && !mapped.in[verdict->pool])
            mapped.in[verdict->pool] = verdict->pages;
    }
    for (size_t p = 0; p < host->pool_count; p++)
        mapped.in[p] = MIN(mapped.in[p], pool_in_use(&host->pools[p]));
    return mapped;
}

/* Whether the cluster's server is alive and may map its segment at any moment without asking for pages, as
 * after a backend's crash. */
static bool may_be_about_to_map(const Verdict *verdict, const Consumers *consumers)
{
    const Consumer *consumer = verdict->consumer;

    if (verdict->asks_by_itself)
        return false;
    if (consumer->usage.pid)
        return !consumer->usage.settled;
    return consumer->is_unseen && last_server_lives(verdict, consumers);
}

void needs_assess(Verdict *verdict, const Consumers *consumers, const Host *host, const Occasion *occasion)
{
    const Consumer *consumer = verdict->consumer;
    const Size *size = &verdict->size;
    uint64_t bytes = size_add(size->segment_bytes, consumer ? consumer->extra_bytes : 0);
    int pool = size->sizing == SIZING_NONE ? -1 : host_find_pool(host, size->memory.page_bytes);

    verdict->has_pool = pool >= 0;
    verdict->pool = (size_t)MAX(pool, 0);
    if (uses_huge_pages(size) && verdict->has_pool)
        verdict->pages = pages_for(bytes, host->pools[pool].page_bytes);
    verdict->mapped = find_mapped(verdict, consumers, host);
    verdict->is_starting =
        verdict_kind(verdict) == CONSUMER_CLUSTER && verdict->record.until_usec > host->now_usec;

    if (consumer) {
        verdict->is_about_to_map = may_be_about_to_map(verdict, consumers);
        verdict->priority = verdict_may_be_left_behind(verdict) ? INT_MIN : consumer->priority;
        decide_whether_to_serve(verdict, host);
    } else {
        verdict->wants_pages = verdict_kind(verdict) == CONSUMER_ALLOCATION && verdict->pages;
    }

    bool is_served = occasion->serves_needs || (occasion->adds_on_top && verdict->request && !consumer);
    verdict->need = verdict->wants_pages && is_served && verdict_is_managed(verdict) ? verdict->pages : 0;
}
