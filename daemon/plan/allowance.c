/* Pages on demand. The kernel makes huge pages during a server's own mmap(), up to nr_overcommit_hugepages.
 * The allowance is what the daemon adds to that number, for the starts that do not ask. It has two parts. The
 * DEMAND claims are for needs that are known. The room is all the memory that the limits leave after those; a
 * pool gets it only while some cluster's need is not known, as just after its config has changed. */
#include "plan/steps.h"

#define LEAST_RAISE_SHARE 32

/* What each pool is to be allowed */

static bool ends_in_sigbus(const CgroupLimit *limit, uint64_t need_bytes)
{
    return limit->limit_bytes != UINT64_MAX && !limit->fails_cleanly && !limit->is_memory &&
           need_bytes > limit->room_bytes;
}

/* Finds a server that an allowance could kill, or returns 0. It runs on small pages, in a cgroup whose limit
 * on huge pages the kernel enforces only when a page is touched. With an allowance its next start would map
 * huge pages, and then die of SIGBUS. */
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

/* The cluster's directory is empty or being filled, as by initdb or a restore. What arrives there may need
 * any size. */
static bool awaits_data(const Consumer *consumer)
{
    return !consumer->exists && !consumer->is_unseen;
}

/* Whether a cluster whose need was refused could start after all, if the kernel may make `room_bytes` of
 * pages on demand. It would do so by also taking its neighbours' free pages, and a neighbour's start would
 * then fail. */
static bool room_would_let_in(const Tally *tally, const Verdict *verdict, uint64_t room_bytes)
{
    const Pool *pool = &tally->conditions->host->pools[verdict->pool];
    uint64_t lacking = size_sub(verdict->pages, verdict->mapped.in[verdict->pool] + pool_available(pool));

    return verdict_may_start(verdict) && tally_share(tally, verdict)->shortfall != REASON_NONE && lacking &&
           lacking <= room_bytes / pool->page_bytes;
}

/* The allowance that the held DEMAND claims need, on top of a pool of `size`. The pages that others have
 * mapped through an earlier allowance (`taken`) are subtracted. Otherwise a stranger who used up an allowance
 * of 20 pages would be offered 20 more by each plan. */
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
        /* A server that is starting may be about to use the present allowance, so that is not lowered now. */
        if (verdict->consumer->usage.visible && !verdict->consumer->usage.settled)
            allowance->pages =
                MAX(allowance->pages, MIN(allowance->found, conditions->ledgers[p].allowance.opened));
    }
}

/* Under `on_demand = always`, the kernel may at all times make as many pages as the limits leave room for, in
 * each pool that a cluster uses. allow_for_clusters() has marked those with `opens_at_change`. With no
 * cluster yet, that goes for the default pool. */
static void give_room_always(const Allowances *allowances, bool *gets_room, const Host *host)
{
    bool any_has_clusters = false;

    FOR_EACH(allowance, allowances->of, host->pool_count)
        any_has_clusters |= allowance->opens_at_change;
    for (size_t p = 0; p < host->pool_count; p++)
        gets_room[p] = any_has_clusters ? allowances->of[p].opens_at_change : host->pools[p].is_default;
}

/* Under `on_demand = pending`, withholds allowances that could do harm. A pool does not get the room if a
 * cluster whose need was refused could then start, by taking its neighbours' free pages too. No pool gets any
 * allowance if some server (`exposed`) could then map more huge pages than its cgroup permits, and die of
 * SIGBUS. */
static void withhold_harmful(Allowances *allowances, bool *gets_room, const Tally *tally,
                             const Consumers *consumers, const Pages *sizes)
{
    const Host *host = tally->conditions->host;
    uint64_t room_bytes = tally_room_bytes(tally->conditions, sizes);
    pid_t exposed = find_exposed(consumers, tally->verdicts, host);

    FOR_EACH_IN(verdict, *tally->verdicts) {
        if (room_would_let_in(tally, verdict, room_bytes))
            allowances->of[verdict->pool].opens_at_change = gets_room[verdict->pool] = false;
        /* `exposed` makes the status name the server for whose sake there is no allowance. That is worth
         * saying only if some cluster could have used one. */
        if (verdict_may_start(verdict))
            allowances->exposed = exposed;
    }
    if (consumers->awaits_cluster)
        allowances->exposed = exposed;
    if (!exposed)
        return;
    for (size_t p = 0; p < host->pool_count; p++) {
        allowances->of[p].pages = 0;
        allowances->of[p].opens_at_change = gets_room[p] = false;
    }
}

/* For an occasion that does not look at the clusters' needs: each allowance stays as it is. But if another
 * tool has just lowered a pool, say by 60 pages that were granted to clusters, the allowance rises to 60, so
 * that they can still start. That lets no one map more than they could a moment ago. */
static void keep_allowances(Allowances *allowances, const Tally *tally, const Pages *sizes, const Pages *lost)
{
    for (size_t p = 0; p < tally->conditions->host->pool_count; p++) {
        Allowance *allowance = &allowances->of[p];
        allowance->pages = MAX(allowance->found, MIN(demanded_pages(tally, p, sizes->in[p]), lost->in[p]));
        allowance->opens_at_change = tally->conditions->ledgers[p].allowance.opens_at_change;
    }
}

/* Cutting the allowances to the limits */

/* Cuts the allowances to the limits on memory (rule 4), counting them and the administrator's own overcommit
 * as if they were all mapped. Returns the bytes that are left. */
static uint64_t cut_to_limits(Allowances *allowances, const Conditions *conditions, const Pages *sizes)
{
    const Host *host = conditions->host;
    Pages without_ours = { 0 }, counted = { 0 };

    for (size_t p = 0; p < host->pool_count; p++) {
        /* Two parts of an allowance cost no more memory: what is mapped already as surplus, and what an
         * urgent plan has to leave in place anyway. */
        uint64_t staying = conditions->intent->occasion->is_urgent ? allowances->of[p].found : 0;
        without_ours.in[p] = size_add(sizes->in[p], conditions->ledgers[p].allowance.theirs);
        counted.in[p] = pool_total_at(&host->pools[p], size_add(without_ours.in[p], staying));
    }
    uint64_t room_bytes = tally_room_bytes(conditions, &counted);

    for (size_t p = 0; p < host->pool_count; p++) {
        Allowance *allowance = &allowances->of[p];
        uint64_t costless = MIN(allowance->pages, counted.in[p] - without_ours.in[p]);
        uint64_t more = MIN(allowance->pages - costless, room_bytes / host->pools[p].page_bytes);

        allowance->pages = costless + more;
        room_bytes -= more * host->pools[p].page_bytes;
    }
    return room_bytes;
}

/* Adds the room to the allowances of the pools that are to get it, in equal shares. Returns the bytes that
 * are left. */
static uint64_t share_room(Allowances *allowances, const bool *gets_room, const Host *host,
                           uint64_t room_bytes)
{
    size_t sharers = 0;

    FOR_EACH(gets, gets_room, host->pool_count)
        sharers += *gets;
    /* The pool with the largest pages goes first. Rounding its share down to whole pages leaves the most
     * bytes over, and the pools with smaller pages can still use those. */
    for (size_t p = host->pool_count; p-- > 0;) {
        Allowance *allowance = &allowances->of[p];
        if (!gets_room[p])
            continue;
        uint64_t more = room_bytes / sharers-- / host->pools[p].page_bytes;
        uint64_t raise = size_sub(allowance->pages + more, allowance->found);
        /* The room changes with MemAvailable from plan to plan, and each write of an allowance adds a line to
         * the log. So an allowance that would rise only a little stays at its present value (`found`). */
        if (raise <= more / LEAST_RAISE_SHARE)
            more -= raise;
        allowance->pages += more;
        room_bytes -= more * host->pools[p].page_bytes;
    }
    return room_bytes;
}

/* The allowance to write: the one that was worked out, as far as this occasion and this process may change
 * it. */
static uint64_t pages_to_write(const Allowance *allowance, const Conditions *conditions, size_t p)
{
    const Intent *intent = conditions->intent;
    uint64_t pages = intent->occasion->may_allow ? allowance->pages : 0;

    if (intent->outcome.is_final || intent->outcome.pools[p].allowance_refused)
        return allowance->found;
    /* A command may lower an allowance but not raise it, since only the daemon sees when to end it. */
    if (!intent->is_daemon || conditions->ledgers[p].allowance.is_refused)
        pages = MIN(pages, allowance->found);
    /* An urgent plan has not looked at the clusters, so it cannot know that no server depends on the
     * allowance. */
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
        /* `awaits_cluster`: a Patroni unit is active, but its cluster has not been found yet. That server may
         * start at any moment with any size, most likely on the default pool. So the default pool's allowance
         * gets all the room. */
        for (size_t p = 0; p < host->pool_count; p++)
            gets_room[p] |= consumers->awaits_cluster && host->pools[p].is_default;
        if (intent->policy.on_demand == ON_DEMAND_ALWAYS)
            give_room_always(&allowances, gets_room, host);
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
        /* Growing a pool takes seconds, and the cluster that it grows for may start meanwhile, on the
         * allowance that is open now. The keeper lowers that allowance as the pool grows, so that the pool's
         * size plus the allowance stays within `reach`. Adding the unused room to `reach` puts that lowering
         * off as long as the limits permit. */
        if (sizes->in[p] > pool_persistent(pool))
            allowance->reach += TAKE(left_bytes, 0) / pool->page_bytes;
        allowance->pages = pages_to_write(allowance, conditions, p);
    }
    return allowances;
}
