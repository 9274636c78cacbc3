/* Carries a plan out: record the intent, write, read back, and plan again with what the kernel gave. */
#include "base/file.h"
#include "keeper/round.h"

/* Each pass but the first only answers a short growth or a race, and each pool can fail once each way. */
#define PASSES_MAX (2 * POOLS_MAX + 2)

void round_notify(const Round *round, const Notice *notice)
{
    if (round->keeper->notify)
        round->keeper->notify(notice);
}

void round_add_change(Round *round, const char *path, const char *from, const char *to)
{
    Change *change = APPEND(round->changes, round->change_count);
    SET(change->path, path);
    SET(change->from.text, from);
    SET(change->to.text, to);
}

static void add_resize(Round *round, const Pool *pool, int node, uint64_t from, uint64_t to)
{
    if (from != to)
        round_add_change(round, kernel_pool_path(pool->page_bytes, node).text, PATH("%" PRIu64, from),
                         PATH("%" PRIu64, to));
}

/* What a plan would change. */
void round_add_pool_change(Round *round, size_t p, uint64_t pages)
{
    const Pool *pool = &round->host.pools[p];
    uint64_t shares[NODES_MAX];

    add_resize(round, pool, ALL_NODES, round->initial.in[p], pages);
    if (!plan_strays(&round->plan, p, round->nodes))
        return;
    plan_shares(&round->plan, p, round->nodes, shares);
    for (size_t i = 0; i < pool->node_count; i++)
        add_resize(round, pool, (int)pool->nodes[i].id, pool->nodes[i].total, shares[i]);
}

void round_refused(Round *round, const char *path, int r)
{
    const char *remedy =
        r == -EROFS
            ? "; it is mounted read-only, as in a container: run hugekeep on the host, or mount it writable"
        : r == -EACCES || r == -EPERM ? "; run hugekeep as the host's root"
                                      : "";
    AUTO_FREE char *text = text_format("cannot write %s: %s%s", path, strerror(-r), remedy);

    if (!words_have(&round->errors, text))
        words_add(&round->errors, text);
}

static bool record_intent(Round *round, const bool *stuck)
{
    bool has_work = false;

    for (size_t p = 0; p < round->host.pool_count; p++) {
        Ledger *ledger = &round->state.ledgers[p];
        uint64_t target = round->plan.target.in[p];
        has_work |= !stuck[p] && target != pool_persistent(&round->host.pools[p]);
        ledger->ceiling = MAX(ledger->ceiling, target);
    }
    return has_work;
}

/* Shrinking comes first, since its memory may be what another pool's growth needs. */
static void resize_pools(Round *round, bool *stuck)
{
    for (size_t p = 0; p < round->host.pool_count; p++) {
        Pool *pool = &round->host.pools[p];
        if (round->plan.target.in[p] >= pool_persistent(pool) ||
            pool_shrink(round, pool, round->plan.target.in[p]))
            continue;
        round->plan.floored[p] = true;
        return;
    }
    /* The largest pages first, while there are still unbroken stretches of memory. */
    for (size_t p = round->host.pool_count; p-- > 0;) {
        Pool *pool = &round->host.pools[p];
        if (stuck[p] || round->plan.target.in[p] <= pool_persistent(pool) ||
            pool_grow(round, pool, round->plan.target.in[p]))
            continue;
        stuck[p] = round->plan.capped[p];
        round->plan.capped[p] = true;
    }
}

static int reach_targets(Round *round, bool *stuck, Error *error)
{
    int r = 0;

    for (int pass = 0; r == 0 && pass < PASSES_MAX && record_intent(round, stuck); pass++) {
        r = round->save(round, false, error);
        if (r < 0)
            return r;
        resize_pools(round, stuck);
        r = round->observe(round, error);
        round_decide(round);
    }
    return r;
}

/* A step at a time, and adding before removing, so that the pool is never short. */
static int move_strays(Round *round, size_t p, Error *error)
{
    Pool *pool = &round->host.pools[p], before = *pool;
    uint64_t strays = plan_strays(&round->plan, p, round->nodes);
    uint64_t step = MIN(pool_step(pool), plan_room_bytes(&round->plan) / pool->page_bytes);

    if (!strays)
        return 0;
    round->state.ledgers[p].ceiling = before.total + MIN(step, strays);
    int r = round->save(round, false, error);
    if (r < 0)
        return r;

    for (bool goes_on = step && !round->plan.capped[p] && !round->plan.floored[p]; goes_on && strays;) {
        uint64_t were = strays;
        goes_on = pool_grow(round, pool, before.total + MIN(step, strays));
        goes_on &= pool_shrink(round, pool, before.total);
        strays = MIN(were, plan_strays(&round->plan, p, round->nodes));
        goes_on &= strays < were;
    }
    for (size_t i = 0; i < pool->node_count; i++)
        add_resize(round, pool, (int)pool->nodes[i].id, before.nodes[i].total, pool->nodes[i].total);
    if (strays)
        words_add_format(&round->warnings,
                         "%" PRIu64 " pages of %s stay outside `nodes`, since there is no room to move them; "
                         "they will be in place after a reboot",
                         strays, SIZE(pool->page_bytes));
    r = round->observe(round, error);
    round_decide(round);
    return r;
}

int round_enact(Round *round, Error *error)
{
    bool stuck[POOLS_MAX] = { false }, was_lowered[POOLS_MAX] = { false };

    for (size_t p = 0; p < round->host.pool_count; p++)
        was_lowered[p] = pool_persistent(&round->host.pools[p]) < round->state.ledgers[p].ceiling;
    round_decide(round);
    int r = round_set_knobs(round, error);
    if (r == 0)
        r = reach_targets(round, stuck, error);
    for (size_t p = 0; p < round->host.pool_count && r == 0; p++)
        r = move_strays(round, p, error);
    if (r == 0)
        r = reach_targets(round, stuck, error);
    if (r < 0)
        return r;

    for (size_t p = 0; p < round->host.pool_count; p++) {
        const Pool *pool = &round->host.pools[p];
        round->state.ledgers[p].ceiling = pool_persistent(pool);
        round->repaired |= was_lowered[p] && pool_persistent(pool) > round->initial.in[p];
        add_resize(round, pool, ALL_NODES, round->initial.in[p], pool_persistent(pool));
    }
    if (!round->releasing)
        round_add_warnings(round);
    round_announce(round);
    round_commit(round);
    return round->save(round, true, error);
}
