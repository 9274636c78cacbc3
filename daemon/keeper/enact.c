/* Carries a plan out: record the intent, write, read back, and plan again with what the kernel gave. */
#include "base/file.h"
#include "keeper/round.h"

/* Each pass but the first only answers a short growth or a race, and each pool can fall short once. */
#define PASSES_MAX (POOLS_MAX + 2)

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

void round_add_pool_change(Round *round, size_t pool, uint64_t pages)
{
    if (pages != round->initial.in[pool])
        round_add_change(round, kernel_pool_path(round->host.pools[pool].page_bytes, ALL_NODES).text,
                         PATH("%" PRIu64, round->initial.in[pool]), PATH("%" PRIu64, pages));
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
        if (!stuck[p] && round->plan.target.in[p] < pool_persistent(pool))
            stuck[p] = !pool_shrink(round, pool, round->plan.target.in[p]);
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

int round_enact(Round *round, Error *error)
{
    bool stuck[POOLS_MAX] = { false }, was_lowered[POOLS_MAX] = { false };

    for (size_t p = 0; p < round->host.pool_count; p++)
        was_lowered[p] = pool_persistent(&round->host.pools[p]) < round->state.ledgers[p].ceiling;
    round_decide(round);
    int r = round_set_knobs(round, error);

    for (int pass = 0; r == 0 && pass < PASSES_MAX && record_intent(round, stuck); pass++) {
        r = round->save(round, false, error);
        if (r < 0)
            return r;
        resize_pools(round, stuck);
        r = round->observe(round, error);
        round_decide(round);
    }
    if (r < 0)
        return r;

    for (size_t p = 0; p < round->host.pool_count; p++) {
        const Pool *pool = &round->host.pools[p];
        round->state.ledgers[p].ceiling = pool_persistent(pool);
        round->repaired |= was_lowered[p] && pool_persistent(pool) > round->initial.in[p];
        round_add_pool_change(round, p, pool_persistent(pool));
    }
    if (!round->releasing)
        round_add_warnings(round);
    round_announce(round);
    round_commit(round);
    return round->save(round, true, error);
}
