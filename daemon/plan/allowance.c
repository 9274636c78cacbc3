/* Pages on demand. The kernel makes huge pages during a server's own mmap(), up to nr_overcommit_hugepages.
 * The allowance is what the daemon adds to that number, for the starts that do not ask. It is the end of the
 * list of claims: first the DEMAND claims, and then, while some need is not known, all the room that is left.
 */
#include "plan/steps.h"

#define LEAST_RAISE_SHARE 32 /* the room moves with MemAvailable, and each write is a line in the log */

/* What each pool is to be allowed */

static bool ends_in_sigbus(const CgroupLimit *limit, uint64_t need_bytes)
{
    return limit->limit_bytes != UINT64_MAX && !limit->fails_cleanly && !limit->is_memory &&
           need_bytes > limit->room_bytes;
}

/* A server that is on small pages because there were no huge ones, and may not touch what it would map. */
static pid_t find_exposed(const Consumers *consumers, const Verdicts *verdicts, const Host *host)
{
    FOR_EACH_IN(container, consumers->containers)
        if (!usage_is_on_pool(&container->usage) && ends_in_sigbus(&container->cgroup, UINT64_MAX))
            return container->usage.pid;

    FOR_EACH_IN(verdict, *verdicts) {
        const Consumer *consumer = verdict->consumer;
        int p = host_find_pool(host, verdict->size.memory.page_bytes);
        if (!consumer || !consumer->usage.pid || usage_is_on_pool(&consumer->usage) || p < 0)
            continue;
        uint64_t pages = verdict->size.sizing == SIZING_NONE ? UINT64_MAX : verdict->pages;
        if (ends_in_sigbus(&consumer->cgroups[p], size_mul(pages, host->pools[p].page_bytes)))
            return consumer->usage.pid;
    }
    return 0;
}

/* The pool that a cluster's next start is most likely on, whatever its settings are by then; or -1. */
static int likely_pool(const Verdict *verdict, const Host *host)
{
    const Consumer *consumer = verdict->consumer;

    if (!consumer || consumer->identity.kind != CONSUMER_CLUSTER || !consumer->is_managed ||
        consumer->exclusion.id != REASON_NONE || consumer->is_replaced || verdict->record.released)
        return -1;
    return host_find_pool(host, verdict->size.memory.page_bytes);
}

/* Its directory is empty or being filled, and what arrives there may need any size. */
static bool awaits_data(const Consumer *consumer)
{
    return !consumer->exists && !consumer->is_unseen;
}

/* Rule 12: with the room, a cluster that was refused could start, on its neighbours' pages. */
static bool room_would_let_in(const Tally *tally, const Verdict *verdict, uint64_t room_bytes)
{
    const Pool *pool = &tally->conditions->host->pools[verdict->pool];
    uint64_t lacking = size_sub(verdict->pages, verdict->mapped.in[verdict->pool] + pool_available(pool));

    return verdict_may_start(verdict) && tally_share(tally, verdict)->shortfall != REASON_NONE && lacking &&
           lacking <= room_bytes / pool->page_bytes;
}

/* What the DEMAND claims come to. What others have taken of an allowance counts against it, or they could
 * take it again after each plan. */
static uint64_t demanded_pages(const Tally *tally, size_t p, uint64_t size)
{
    return size_sub(tally_size(tally, p), size + tally->conditions->ledgers[p].taken);
}

static void allow_for_clusters(Allowances *allowances, bool *gets_room, const Tally *tally,
                               const Pages *sizes)
{
    const Conditions *conditions = tally->conditions;
    const Host *host = conditions->host;

    for (size_t p = 0; p < host->pool_count; p++)
        allowances->of[p].pages = demanded_pages(tally, p, sizes->in[p]);
    FOR_EACH_IN(verdict, *tally->verdicts) {
        int p = likely_pool(verdict, host);
        if (p < 0)
            continue;
        Allowance *allowance = &allowances->of[p];
        allowance->opens_at_change = true;
        gets_room[p] |= awaits_data(verdict->consumer);
        /* A server that is about to map its segment may be counting on what there is. */
        if (verdict->consumer->usage.visible && !verdict->consumer->usage.settled)
            allowance->pages =
                MAX(allowance->pages, MIN(allowance->found, conditions->ledgers[p].allowance.opened));
    }
}

/* Under `on_demand = always`. With no cluster yet, it is the default pool's. */
static void give_room_for_good(const Allowances *allowances, bool *gets_room, const Host *host)
{
    bool any_has_clusters = false;

    FOR_EACH(allowance, allowances->of, host->pool_count)
        any_has_clusters |= allowance->opens_at_change;
    for (size_t p = 0; p < host->pool_count; p++)
        gets_room[p] = any_has_clusters ? allowances->of[p].opens_at_change : host->pools[p].is_default;
}

/* Under `on_demand = pending`, nothing is allowed that could do harm. */
static void withhold_harmful(Allowances *allowances, bool *gets_room, const Tally *tally,
                             const Consumers *consumers, const Pages *sizes)
{
    const Host *host = tally->conditions->host;
    uint64_t room_bytes = tally_room_bytes(tally->conditions, sizes);
    pid_t exposed = find_exposed(consumers, tally->verdicts, host);

    FOR_EACH_IN(verdict, *tally->verdicts) {
        if (room_would_let_in(tally, verdict, room_bytes))
            allowances->of[verdict->pool].opens_at_change = gets_room[verdict->pool] = false;
        /* With no cluster to serve, nothing is withheld. */
        if (verdict_may_start(verdict))
            allowances->exposed = exposed;
    }
    if (!exposed)
        return;
    for (size_t p = 0; p < host->pool_count; p++) {
        allowances->of[p].pages = 0;
        allowances->of[p].opens_at_change = gets_room[p] = false;
    }
}

/* Where the needs are not looked at, the allowance stays. A pool that was just lowered also gets back on
 * demand what its grants have lost, which lets no one map more than they could a moment ago. */
static void keep_allowances(Allowances *allowances, const Tally *tally, const Pages *sizes, const Pages *lost)
{
    for (size_t p = 0; p < tally->conditions->host->pool_count; p++) {
        Allowance *allowance = &allowances->of[p];
        allowance->pages = MAX(allowance->found, MIN(demanded_pages(tally, p, sizes->in[p]), lost->in[p]));
        allowance->opens_at_change = tally->conditions->ledgers[p].allowance.opens_at_change;
    }
}

/* What of that the limits leave */

/* Rule 4 holds for an allowance as if it were mapped, and so was the administrator's own overcommit. Returns
 * the bytes that are left. */
static uint64_t cut_to_limits(Allowances *allowances, const Conditions *conditions, const Pages *sizes)
{
    const Host *host = conditions->host;
    Pages theirs = { 0 }, counted = { 0 };

    for (size_t p = 0; p < host->pool_count; p++) {
        /* An urgent plan lowers no allowance, and surplus pages that are mapped use one up. */
        uint64_t staying = conditions->intent->occasion->is_urgent ? allowances->of[p].found : 0;
        theirs.in[p] = size_add(sizes->in[p], conditions->ledgers[p].allowance.theirs);
        counted.in[p] = pool_total_at(&host->pools[p], size_add(theirs.in[p], staying));
    }
    uint64_t room_bytes = tally_room_bytes(conditions, &counted);

    for (size_t p = 0; p < host->pool_count; p++) {
        Allowance *allowance = &allowances->of[p];
        uint64_t costless = MIN(allowance->pages, counted.in[p] - theirs.in[p]);
        uint64_t more = MIN(allowance->pages - costless, room_bytes / host->pools[p].page_bytes);

        allowance->pages = costless + more;
        room_bytes -= more * host->pools[p].page_bytes;
    }
    return room_bytes;
}

/* In equal shares. Returns the bytes that are left. */
static uint64_t share_room(Allowances *allowances, const bool *gets_room, const Host *host,
                           uint64_t room_bytes)
{
    size_t sharers = 0;

    FOR_EACH(gets, gets_room, host->pool_count)
        sharers += *gets;
    /* The largest pages first, since they leave the most over. */
    for (size_t p = host->pool_count; sharers && p-- > 0;) {
        Allowance *allowance = &allowances->of[p];
        if (!gets_room[p])
            continue;
        uint64_t more = room_bytes / sharers-- / host->pools[p].page_bytes;
        uint64_t raise = size_sub(allowance->pages + more, allowance->found);
        if (raise <= more / LEAST_RAISE_SHARE)
            more -= raise;
        allowance->pages += more;
        room_bytes -= more * host->pools[p].page_bytes;
    }
    return room_bytes;
}

/* What this plan may do about it. */
static uint64_t pages_to_write(const Allowance *allowance, const Conditions *conditions, size_t p)
{
    const Intent *intent = conditions->intent;
    uint64_t pages = intent->occasion->may_allow ? allowance->pages : 0;

    if (intent->outcome.is_final || intent->outcome.pools[p].allowance_refused)
        return allowance->found;
    /* Only the daemon opens one, since only it sees when that is to end. */
    if (!intent->is_daemon || conditions->ledgers[p].allowance.is_refused)
        pages = MIN(pages, allowance->found);
    /* Only a look can tell that no server depends on it. */
    if (intent->occasion->is_urgent)
        pages = MAX(pages, allowance->found);
    return pages;
}

Allowances allowances_plan(const Tally *tally, const Consumers *consumers, const Pages *sizes,
                           const Pages *lost, bool has_unseen_change)
{
    const Conditions *conditions = tally->conditions;
    const Intent *intent = conditions->intent;
    const Host *host = conditions->host;
    Allowances allowances = { 0 };
    bool gets_room[POOLS_MAX] = { false };

    for (size_t p = 0; p < host->pool_count; p++)
        allowances.of[p].found = conditions->ledgers[p].allowance.most;
    if (!intent->occasion->serves_needs || !intent->occasion->may_allow) {
        keep_allowances(&allowances, tally, sizes, lost);
    } else {
        allow_for_clusters(&allowances, gets_room, tally, sizes);
        if (intent->policy.on_demand == ON_DEMAND_ALWAYS)
            give_room_for_good(&allowances, gets_room, host);
        else
            withhold_harmful(&allowances, gets_room, tally, consumers, sizes);
    }
    for (size_t p = 0; p < host->pool_count; p++)
        gets_room[p] |= has_unseen_change && allowances.of[p].opens_at_change;

    uint64_t left_bytes = cut_to_limits(&allowances, conditions, sizes);
    left_bytes = share_room(&allowances, gets_room, host, left_bytes);

    for (size_t p = 0; p < host->pool_count; p++) {
        const Pool *pool = &host->pools[p];
        Allowance *allowance = &allowances.of[p];
        allowance->reach = sizes->in[p] + allowance->pages;
        /* While a pool grows for a cluster, the old allowance covers that cluster as far as there is room. */
        if (sizes->in[p] > pool_persistent(pool))
            allowance->reach += TAKE(left_bytes, 0) / pool->page_bytes;
        allowance->pages = pages_to_write(allowance, conditions, p);
    }
    return allowances;
}
