#include "plan/allowance.h"

#include "plan/admit.h"

#define LEAST_RAISE_SHARE 32 /* the room moves with MemAvailable, and each write is a line in the log */

/* What one pool's allowance is to be, as far as there is room. */
typedef struct {
    uint64_t pages;
    uint64_t owed;   /* stays allowed, for grants that a stranger's surplus can take away */
    bool wants_room; /* some need is not known */
} Wish;

bool allowance_is_for(const Verdict *verdict)
{
    const Consumer *consumer = verdict->consumer;

    if (!consumer || consumer->identity.kind != CONSUMER_CLUSTER || !verdict->pages)
        return false;
    return verdict->wants_pages ||
           (verdict->skipped.id == REASON_NOT_STARTED_AT_BOOT && !consumer->is_replaced);
}

/* The surplus pages that stay at that target, beyond those that the administrator allows. */
static uint64_t spent_at(const Conditions *conditions, size_t p, uint64_t target)
{
    uint64_t surplus = pool_total_at(&conditions->host->pools[p], target) - target;

    return size_sub(surplus, conditions->ledgers[p].allowance.theirs);
}

/* A stranger's surplus is paid off with the next pages that are freed, also those of a server that crashes or
 * stops. That server must be able to make them again, so what was allowed for this stays allowed. */
static uint64_t owed_to_grants(const Conditions *conditions, const Verdicts *verdicts, const Demand *demands,
                               size_t p, uint64_t target)
{
    const AllowanceLedger *ledger = &conditions->ledgers[p].allowance;
    uint64_t others = conditions->others.in[p], granted = 0;

    FOR_EACH(demand, demands, verdicts->count) {
        if (demand->kind != CONSUMER_CLUSTER)
            continue;
        /* Without the daemon, it is left only where a running server depends on it. */
        bool counts_whole = conditions->mandate.allowance != ALLOWANCE_CLOSE || demand->rule == GRANT_LIVE;
        granted = size_add(granted, counts_whole ? demand->held.in[p] : demand->mapped.in[p]);
    }
    if (!granted || !conditions->had_allowance[p])
        return 0;
    uint64_t surplus_when_mapped = MIN(size_sub(size_add(granted, others), target), others);
    uint64_t allowed_before = MAX(ledger->most, spent_at(conditions, p, target));
    return MIN(size_sub(surplus_when_mapped, ledger->theirs), allowed_before);
}

/* Rule 4: what is left when the pools are at their targets and others have mapped all that they can. */
static uint64_t room_bytes_at(const Conditions *conditions, const Pages *targets)
{
    uint64_t bytes = limits_allowed_bytes(conditions);

    for (size_t p = 0; p < conditions->host->pool_count; p++) {
        uint64_t pages = size_add(targets->in[p] + spent_at(conditions, p, targets->in[p]),
                                  conditions->ledgers[p].allowance.theirs);
        bytes = size_sub(bytes, size_mul(pages, conditions->host->pools[p].page_bytes));
    }
    return bytes;
}

/* Raises an allowance towards `pages`, and returns the bytes that are left. */
static uint64_t raise_within(Allowance *allowance, uint64_t pages, uint64_t page_bytes, uint64_t room_bytes)
{
    uint64_t more = MIN(size_sub(pages, allowance->pages), room_bytes / page_bytes);

    allowance->pages += more;
    return room_bytes - more * page_bytes;
}

/* Gives each pool its known needs, and returns the bytes that are left. */
static uint64_t grant_needs(Allowances *allowances, const Conditions *conditions, const Pages *targets,
                            const Wish *wishes)
{
    const Host *host = conditions->host;
    uint64_t room_bytes = room_bytes_at(conditions, targets);

    /* What is owed comes first in every pool, since a cluster is counting on it already. */
    for (size_t p = 0; p < host->pool_count; p++) {
        uint64_t spent = spent_at(conditions, p, targets->in[p]);
        /* What a stranger has mapped stays allowed, which leaves nothing more to take. */
        bool keeps_spent = conditions->had_allowance[p] || wishes[p].wants_room;

        allowances->of[p].pages = keeps_spent ? spent : MIN(spent, wishes[p].pages);
        room_bytes = raise_within(&allowances->of[p], wishes[p].owed, host->pools[p].page_bytes, room_bytes);
    }
    for (size_t p = 0; p < host->pool_count; p++)
        room_bytes = raise_within(&allowances->of[p], wishes[p].pages, host->pools[p].page_bytes, room_bytes);
    return room_bytes;
}

/* In equal shares. Returns the bytes that are left. */
static uint64_t grant_room(Allowances *allowances, const Host *host, const Wish *wishes, uint64_t room_bytes)
{
    size_t sharers = 0;

    FOR_EACH(wish, wishes, host->pool_count)
        sharers += wish->wants_room;
    /* The largest pages first, since they leave the most over. */
    for (size_t p = host->pool_count; sharers && p-- > 0;) {
        Allowance *allowance = &allowances->of[p];
        if (!wishes[p].wants_room)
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

static uint64_t most_allowed(const Conditions *conditions, size_t p, const Wish *wish)
{
    const AllowanceLedger *ledger = &conditions->ledgers[p].allowance;

    if (conditions->mandate.allowance == ALLOWANCE_WITHDRAW)
        return 0;
    if (conditions->mandate.allowance == ALLOWANCE_CLOSE)
        return wish->owed;
    return conditions->mandate.allowance == ALLOWANCE_KEEP || ledger->is_refused ? ledger->most : UINT64_MAX;
}

static Allowances grant_wishes(const Conditions *conditions, const Pages *targets, const Wish *wishes)
{
    const Host *host = conditions->host;
    Allowances allowances = { 0 };

    for (size_t p = 0; p < host->pool_count; p++) {
        allowances.of[p].ledger = conditions->ledgers[p].allowance;
        allowances.of[p].found = allowances.of[p].ledger.most;
        allowances.of[p].was_open = conditions->had_allowance[p];
    }
    uint64_t left_bytes = grant_needs(&allowances, conditions, targets, wishes);
    left_bytes = grant_room(&allowances, host, wishes, left_bytes);

    for (size_t p = 0; p < host->pool_count; p++) {
        Allowance *allowance = &allowances.of[p];
        const Pool *pool = &host->pools[p];
        /* A step of growth is covered on demand while it is made, where there is room for both. */
        uint64_t step = MIN(size_sub(targets->in[p], pool_persistent(pool)), pool_step(pool));
        uint64_t overlap = MIN(step, left_bytes / pool->page_bytes);

        left_bytes -= overlap * pool->page_bytes;
        allowance->reach = targets->in[p] + allowance->pages + overlap;
        allowance->pages = MIN(allowance->pages, most_allowed(conditions, p, &wishes[p]));
        if (conditions->outcome.pools[p].allowance_refused)
            allowance->pages = allowance->found;
    }
    return allowances;
}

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

/* Admits the clusters that may start unasked as if they had asked, beside all that is granted. So the limits,
 * the order and rule 12 are those of the pool, and pages that others took are not replaced. */
static Pages admit_unasked(const Conditions *conditions, const Verdicts *verdicts, Demand *demands)
{
    Conditions asked = *conditions;

    asked.mandate.growth = GROW_FREELY;
    asked.outcome = (Outcome){ 0 };
    for (size_t p = 0; p < conditions->host->pool_count; p++)
        asked.others_kept.in[p] = conditions->ledgers[p].neighbours;
    for (size_t i = 0; i < verdicts->count; i++) {
        demands[i].pages = allowance_is_for(&verdicts->items[i]) ? verdicts->items[i].pages : 0;
        demands[i].had = demands[i].held;
        demands[i].promised = verdicts->items[i].promised;
        demands[i].rule = GRANT_LIVE;
        demands[i].takes_part = false;
    }
    return admit_demands(&asked, demands, verdicts->count);
}

/* Rule 12: with the room, a cluster that was refused could start, on its neighbours' pages. */
static bool room_would_let_in(const Conditions *conditions, const Demand *demand, uint64_t room_bytes)
{
    const Pool *pool = &conditions->host->pools[demand->pool];
    uint64_t lacking = size_sub(demand->pages, demand->mapped.in[demand->pool] + pool_available(pool));

    return demand->shortfall != REASON_NONE && lacking && lacking <= room_bytes / pool->page_bytes;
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

static void wish_for_clusters(Wish *wishes, bool *opens_at_change, const Conditions *conditions,
                              const Verdicts *verdicts, const Demand *planned, const Pages *targets)
{
    const Host *host = conditions->host;
    AUTO_FREE Demand *demands = must(calloc(verdicts->count + 1, sizeof *demands));

    for (size_t i = 0; i < verdicts->count; i++)
        demands[i] = planned[i];
    Pages needed = admit_unasked(conditions, verdicts, demands);
    for (size_t p = 0; p < host->pool_count; p++)
        wishes[p].pages = size_sub(needed.in[p], targets->in[p]);

    FOR_EACH_IN(verdict, *verdicts) {
        int p = likely_pool(verdict, host);
        if (p < 0)
            continue;
        opens_at_change[p] = true;
        wishes[p].wants_room |= awaits_data(verdict->consumer);
        /* A server that is about to map its segment may be counting on what there is. */
        if (verdict->consumer->usage.visible && !verdict->consumer->usage.settled)
            wishes[p].pages = MAX(wishes[p].pages, conditions->ledgers[p].allowance.most);
    }

    uint64_t room_bytes = room_bytes_at(conditions, targets);
    FOR_EACH(demand, demands, conditions->policy->on_demand == ON_DEMAND_PENDING ? verdicts->count : 0)
        if (room_would_let_in(conditions, demand, room_bytes))
            opens_at_change[demand->pool] = wishes[demand->pool].wants_room = false;
}

static void wish_for_all_room(Wish *wishes, const bool *has_clusters, const Host *host)
{
    bool any_has = memchr(has_clusters, true, host->pool_count);

    for (size_t p = 0; p < host->pool_count; p++)
        wishes[p].wants_room = any_has ? has_clusters[p] : host->pools[p].is_default;
}

/* Where the clusters' needs are not looked at, nothing has changed but the room. */
static Allowances keep_allowances(const Conditions *conditions, const Pages *targets, Wish *wishes)
{
    for (size_t p = 0; p < conditions->host->pool_count; p++)
        wishes[p].pages = MAX(wishes[p].pages, conditions->ledgers[p].allowance.most);
    return grant_wishes(conditions, targets, wishes);
}

Allowances allowances_plan(const Conditions *conditions, const Consumers *consumers, const Verdicts *verdicts,
                           const Demand *demands, const Pages *targets, bool has_unseen_change)
{
    const Host *host = conditions->host;
    Wish wishes[POOLS_MAX] = { 0 };
    bool opens_at_change[POOLS_MAX] = { false };

    for (size_t p = 0; p < host->pool_count; p++)
        wishes[p].owed = owed_to_grants(conditions, verdicts, demands, p, targets->in[p]);
    if (!conditions->mandate.serves_needs || conditions->mandate.allowance == ALLOWANCE_WITHDRAW)
        return keep_allowances(conditions, targets, wishes);

    bool is_always = conditions->policy->on_demand == ON_DEMAND_ALWAYS;
    pid_t exposed = is_always ? 0 : find_exposed(consumers, verdicts, host);
    wish_for_clusters(wishes, opens_at_change, conditions, verdicts, demands, targets);
    if (is_always)
        wish_for_all_room(wishes, opens_at_change, host);
    for (size_t p = 0; p < host->pool_count; p++) {
        opens_at_change[p] &= !exposed;
        wishes[p].wants_room |= opens_at_change[p] && has_unseen_change;
        if (exposed)
            wishes[p] = (Wish){ .owed = wishes[p].owed };
    }

    Allowances allowances = grant_wishes(conditions, targets, wishes);
    /* With no cluster to serve, nothing is withheld. */
    FOR_EACH_IN(verdict, *verdicts)
        if (allowance_is_for(verdict))
            allowances.exposed = exposed;
    for (size_t p = 0; p < host->pool_count; p++)
        allowances.of[p].ledger.opens_at_change = opens_at_change[p];
    return allowances;
}

Allowances allowances_for_change(const Conditions *conditions)
{
    Pages sizes = host_pool_sizes(conditions->host);
    Wish wishes[POOLS_MAX] = { 0 };

    for (size_t p = 0; p < conditions->host->pool_count; p++)
        wishes[p].wants_room = conditions->ledgers[p].allowance.opens_at_change;
    return keep_allowances(conditions, &sizes, wishes);
}

Allowances allowances_for_loss(const Conditions *conditions, const Pages *lost)
{
    Pages sizes = host_pool_sizes(conditions->host);
    Wish wishes[POOLS_MAX] = { 0 };

    /* This lets no one map more than they could a moment ago. */
    for (size_t p = 0; p < conditions->host->pool_count; p++)
        wishes[p].pages = lost->in[p];
    return keep_allowances(conditions, &sizes, wishes);
}

AllowanceLedger allowance_intended(const Allowance *allowance)
{
    AllowanceLedger ledger = allowance->ledger;

    ledger.least = 0;
    ledger.most = MAX(allowance->found, allowance->pages);
    return ledger;
}
