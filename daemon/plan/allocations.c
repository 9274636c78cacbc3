/* Pages that are asked for by size, for a process that is no known cluster: when they begin and end. */
#include "plan/steps.h"

static Message name_for(pid_t pid)
{
    return message_format("process %d", pid);
}

static bool is_given_back(const Record *record, const Intent *intent)
{
    if (intent->occasion->releases)
        return text_equal(record->identity.name, name_for(intent->caller.pid).text);
    if (!intent->occasion->reserves || !record->pid)
        return false;
    /* After a backend's crash, a server asks for pages again under the same pid. The allocation from its
     * earlier request ends, or the pages would be set aside twice. */
    FOR_EACH(request, intent->requests, intent->request_count)
        if (request->caller.pid == record->pid)
            return true;
    return false;
}

static bool ends(const Verdict *verdict, const Consumers *consumers, const Host *host, const Intent *intent,
                 uint64_t mapped_since)
{
    const Record *record = &verdict->record;
    bool has_died = record->pid && !consumers_have_live_server(consumers, record->pid);

    return mapped_since >= record->grant.in[verdict->pool] || record->until_usec <= host->now_usec ||
           has_died || is_given_back(record, intent);
}

void allocations_end(Verdicts *verdicts, const Consumers *consumers, const Host *host, const Intent *intent,
                     const Ledger *ledgers, OthersUse *use)
{
    size_t kept = 0;

    FOR_EACH_IN(verdict, *verdicts) {
        size_t p = verdict->pool;
        uint64_t pages = verdict->record.grant.in[p];
        uint64_t mapped_since = size_sub(use[p].others, ledgers[p].others + use[p].allocated);

        if (verdict_kind(verdict) == CONSUMER_ALLOCATION &&
            ends(verdict, consumers, host, intent, mapped_since)) {
            use[p].allocated += pages;
            use[p].let_in += pages > ledgers[p].baseline ? pages : 0;
            continue;
        }
        if (verdict != &verdicts->items[kept])
            verdicts->items[kept] = *verdict;
        kept++;
    }
    verdicts->count = kept;
}

int allocations_add(Verdicts *verdicts, const Consumers *consumers, const Host *host, const Request *request)
{
    const Caller *caller = &request->caller;
    int pool = host_find_pool(host, request->page_bytes);
    size_t count = 0;

    FOR_EACH_IN(other, *verdicts)
        count += other->record.identity.kind == CONSUMER_ALLOCATION &&
                 other->record.identity.owner.uid == caller->uid;
    if (count >= ALLOCATIONS_A_USER_MAX)
        return -EBUSY;
    if (pool < 0 || request->size_bytes > request->cgroups[pool].room_bytes)
        return 0;

    Verdict *verdict = ADD_TO(*verdicts);
    verdict->request = request;
    verdict->size = (Size){ SIZING_EXACT, request->size_bytes,
                            .memory = { .huge_pages = HUGE_PAGES_TRY, .page_bytes = request->page_bytes } };
    verdict->record = (Record){
        .identity = { CONSUMER_ALLOCATION, .owner = { caller->uid, caller->gid } },
        .size = verdict->size,
        /* The pid is kept if the caller is a PostgreSQL server, such as the short-lived ones that initdb
         * runs, so that the allocation ends when that process does. Any other caller's pid is not kept:
         * `hugekeep ask` exits at once, and its pages are for another process. */
        .pid = consumers_have_live_server(consumers, caller->pid) ? caller->pid : 0,
        .until_usec = host->now_usec + ASKED_USEC,
    };
    SET(verdict->record.identity.name, name_for(caller->pid).text);
    return 0;
}
