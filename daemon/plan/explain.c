#include "plan/explain.h"

#include <limits.h>

#include "plan/neighbours.h"

#define WHEN_ASKED "Run " RUN_APPLY ". Where its unit asks hugekeep, a start gets the pages too."

/* The neighbours whose free pages a higher priority would bring. */
typedef struct {
    const Demand *largest;
    size_t count;
    uint64_t bytes;
    int priority; /* the highest */
} Blockers;

static uint64_t unmapped_bytes(const Host *host, const Demand *demand)
{
    uint64_t bytes = 0;

    for (size_t p = 0; p < host->pool_count; p++)
        bytes = size_add(
            bytes, size_mul(size_sub(demand->held.in[p], demand->mapped.in[p]), host->pools[p].page_bytes));
    return bytes;
}

static Blockers find_blockers(const Host *host, const Demand *demands, size_t count, const Demand *demand)
{
    Blockers blockers = { .priority = demand->priority };

    FOR_EACH(other, demands, count) {
        uint64_t bytes = unmapped_bytes(host, other);
        bool can_yield = other->rule == GRANT_REVIEWED || other->rule == GRANT_KEPT;
        if (other == demand || !bytes || !can_yield || other->priority < demand->priority ||
            other->priority == INT_MAX)
            continue;
        if (!blockers.largest || bytes > unmapped_bytes(host, blockers.largest))
            blockers.largest = other;
        blockers.count++;
        blockers.bytes = size_add(blockers.bytes, bytes);
        blockers.priority = MAX(blockers.priority, other->priority);
    }
    return blockers;
}

/* Where the rest of max_memory went. */
static Path what_neighbours_have(const Host *host, const Demand *demands, size_t count, const Demand *demand)
{
    uint64_t bytes = 0;

    FOR_EACH(other, demands, count)
        for (size_t p = 0; p < host->pool_count && other != demand; p++)
            bytes = size_add(bytes, size_mul(other->held.in[p], host->pools[p].page_bytes));
    return bytes ? path_format(", with %s set aside for its neighbours", SIZE(bytes)) : (Path){ "" };
}

static Path how_to_need_less(const Verdict *verdict)
{
    if (verdict->record.identity.kind == CONSUMER_ALLOCATION)
        return path_format("Ask for less");
    if (verdict->record.identity.kind == CONSUMER_RESERVE)
        return path_format("Lower its size");
    if (verdict->size.place[0])
        return path_format("Lower shared_buffers (%s)", verdict->size.place);
    return path_format("Lower shared_buffers");
}

static Path what_it_has(const Demand *demand)
{
    uint64_t held = demand->held.in[demand->pool];
    return held ? path_format("it keeps the %" PRIu64 " that it had", held)
                : path_format("none are set aside for it");
}

Path explain_taker(const Demand *demands, size_t count, size_t index)
{
    const Demand *taker = neighbours_find_taker(demands, count, &demands[index]);
    size_t p = demands[index].pool;

    if (!taker)
        return (Path){ "" };
    return path_format("; %s has mapped %" PRIu64 " pages more than were set aside for it", taker->name,
                       taker->mapped.in[p] - taker->promised.in[p]);
}

/* A limit of rule 4 is in the way: fills in how, and how to lift it. */
static void describe_limit(const Demand *demand, ReasonId limit, const char **ret_cause,
                           const char **ret_remedy)
{
    if (limit == REASON_MAX_MEMORY) {
        *ret_cause = "max_memory allows";
        *ret_remedy = "raise max_memory";
    } else if (limit == REASON_COMMIT_LIMIT) {
        *ret_cause = "under vm.overcommit_memory=2 the pool lowers CommitLimit, which leaves";
        *ret_remedy = "raise vm.overcommit_ratio";
    } else {
        *ret_cause = "the available memory less keep_available leaves";
        *ret_remedy = demand->on_small_pages ? "stop it first, which frees the small pages that it is on"
                                             : "free some memory";
    }
}

static Reason explain_limit(const Conditions *conditions, const Demand *demands, size_t count, size_t index,
                            const Verdict *verdict, ReasonId limit, const char *need)
{
    const Host *host = conditions->host;
    const Demand *demand = &demands[index], *taker = neighbours_find_taker(demands, count, demand);
    uint64_t others = conditions->others.in[demand->pool];
    uint64_t max_bytes = amount_bytes(conditions->policy->max_memory, host->memory_bytes);
    Path in_all = { "" }, holders = { "" };
    Blockers blockers = find_blockers(host, demands, count, demand);
    uint64_t page_bytes = host->pools[demand->pool].page_bytes;
    uint64_t need_bytes = size_mul(demand->pages, page_bytes);
    Path less = how_to_need_less(verdict), neighbours = explain_taker(demands, count, index),
         outrank = { "" };
    const char *cause, *lift;

    describe_limit(demand, limit, &cause, &lift);
    if (taker) {
        less = path_format("Restart %s with its earlier settings,", taker->name);
    } else if (demand->kind == CONSUMER_CLUSTER && blockers.count &&
               size_add(demand->room_bytes, blockers.bytes) >= need_bytes) {
        Path names = path_format("%s%s", blockers.largest->name, blockers.count > 1 ? " and others" : "");
        neighbours = path_format(", with %s set aside for %s", SIZE(blockers.bytes), names.text);
        outrank = path_format(
            " Or, to take the pages of %s, set `priority = %d` under [cluster %s] in hugekeep.conf.",
            names.text, blockers.priority + 1, demand->name);
    } else if (demand->kind == CONSUMER_CLUSTER && limit == REASON_MAX_MEMORY) {
        neighbours = what_neighbours_have(host, demands, count, demand);
    }
    if (limit == REASON_MAX_MEMORY && demand->room_bytes + page_bytes <= max_bytes)
        in_all = path_format(" (of %s in all)", SIZE(max_bytes));
    if (!taker && demand->kind == CONSUMER_CLUSTER && others >= demand_lacks_within_limits(demand, host)) {
        holders = path_format("other processes have mapped %" PRIu64 " pages, and ", others);
        less = path_format("End the holders that should not have them, or lower shared_buffers,");
    }
    const char *then = demand->kind == CONSUMER_ALLOCATION ? "" : " Then run " RUN_APPLY ".";
    return reason_make(limit, PATH("%s or %s.%s%s", less.text, lift, outrank.text, then),
                       "%s, but %s%s %s for it%s%s; %s", need, holders.text, cause,
                       SIZE(demand->room_bytes / page_bytes * page_bytes), in_all.text, neighbours.text,
                       what_it_has(demand).text);
}

static Path remedy_for_short_kernel(const Conditions *conditions, const Demand *demand)
{
    const Pool *pool = &conditions->host->pools[demand->pool];
    const Policy *policy = conditions->policy;
    SizeText page_size = size_text(pool->page_bytes);

    if (conditions->outcome.pools[demand->pool].growth == STOP_REFUSED)
        return path_format("The kernel refused the write; mend that, and run " RUN_APPLY ".");
    if (pool->node_count > 1 && policy->nodes != NODES_ALL)
        return path_format(
            "Allow more NUMA nodes than `nodes` does (%s), or free memory on them. Then run " RUN_APPLY ".",
            policy->nodes_place);
    if (pool->page_bytes > MiB(32))
        return path_format("Pages this large can rarely be had after boot: boot with the kernel arguments "
                           "`hugepagesz=%.*s hugepages=%" PRIu64 "`.",
                           (int)strlen(page_size.text) - 1, page_size.text,
                           pool_persistent(pool) + size_sub(demand->pages, demand->had.in[demand->pool]));
    if (policy->drop_caches == DROP_CACHES_ALWAYS)
        return path_format("Memory is too fragmented or too full: reboot with hugekeep enabled.");
    return path_format(
        "Memory is too fragmented: reboot with hugekeep enabled, or set `drop_caches = always` "
        "under [pool] in hugekeep.conf and run " RUN_APPLY ".");
}

Reason explain_shortfall(const Conditions *conditions, const Demand *demands, size_t count, size_t index,
                         const Verdict *verdict, ReasonId shortfall)
{
    const Demand *demand = &demands[index];
    uint64_t page_bytes = conditions->host->pools[demand->pool].page_bytes;
    Path need = path_format("needs %" PRIu64 " pages of %s (%s)", demand->pages, SIZE(page_bytes),
                            SIZE(size_mul(demand->pages, page_bytes)));
    const char *again = demand->kind == CONSUMER_ALLOCATION ? "Ask again." : "Run " RUN_APPLY " again.";
    const char *later = demand->kind == CONSUMER_CLUSTER ? WHEN_ASKED : "Run " RUN_APPLY ".";

    switch (shortfall) {
    case REASON_KERNEL_SHORT:
        return reason_make(shortfall, remedy_for_short_kernel(conditions, demand).text,
                           "%s, but the kernel did not supply them; %s", need.text, what_it_has(demand).text);
    case REASON_INTERRUPTED:
        return reason_make(shortfall, again, "%s, but the pool's growth was interrupted; %s", need.text,
                           what_it_has(demand).text);
    case REASON_DEADLINE:
        return reason_make(shortfall, PATH("%s Growth is quickest at boot.", again),
                           "%s, but the pool's growth ran out of time; %s", need.text,
                           what_it_has(demand).text);
    case REASON_HELD_BACK_FOR_MEMORY:
        return reason_make(
            shortfall, later,
            "%s; held back, since growing now would leave less than a quarter of RAM available", need.text);
    case REASON_HELD_BACK_WHILE_RUNNING:
        return reason_make(shortfall, later, "%s; held back while it runs on small pages", need.text);
    case REASON_NOT_FOLLOWING:
        return reason_make(shortfall, later, "%s; held back, since %s", need.text,
                           conditions->policy->follow ? "another tool keeps changing the pool"
                                                      : "`follow` is off");
    case REASON_PAGES_TAKEN:
        return reason_make(shortfall, later,
                           "%s, but something else has taken or removed pages, which leaves %s for it%s",
                           need.text, SIZE(demand->room_bytes), explain_taker(demands, count, index).text);
    default:
        return explain_limit(conditions, demands, count, index, verdict, shortfall, need.text);
    }
}

Reason explain_doubt(const Size *size)
{
    if (size->problem.id == REASON_NONE)
        return (Reason){ 0 };
    return reason_make(size->problem.id, size->problem.remedy, "%s: %s",
                       size->sizing == SIZING_LAST ? "keeps its last size" : "its size is an estimate",
                       size->problem.cause);
}
