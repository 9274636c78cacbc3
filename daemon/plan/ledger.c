/* Which of a pool's pages, and how much of its overcommit, are not hugekeep's: rule 5. The kernel keeps only
 * the sums, so the ledger tells the shares apart by what has changed since the last plan. */
#include "plan/steps.h"

/* A size that hugekeep has not written is what the administrator or another tool wants. It becomes the
 * baseline, below which the pool is not trimmed unless `adopt` is set. */
static void update_baseline(Ledger *ledger, const Pool *pool, const Intent *intent)
{
    uint64_t size = pool_persistent(pool);

    if (size < ledger->floor || size > ledger->ceiling) {
        ledger->baseline = size;
        ledger->let_in = ledger->taken = ledger->gained = 0;
    }
    if (intent->policy.adopt && occasion_is_whole_plan(intent->occasion))
        ledger->baseline = 0;
    ledger->floor = ledger->ceiling = size;
}

/* `count` is a part of the pages that others have mapped, and they have just unmapped `unmapped` pages.
 * Returns what is left of that part, at most `left`. The kernel does not tell whose pages went, so this
 * guesses: of a count of 21, unmapping 10 leaves 11, but 30 are taken to be someone else's and leave 21. */
static uint64_t count_after_unmapping(uint64_t count, uint64_t unmapped, uint64_t left)
{
    return MIN(unmapped <= count ? count - unmapped : count, left);
}

/* Decides how many of others' pages the pool is made larger for (`accepted`). Any user can map a pool's free
 * pages. If the daemon replaced those unasked, that user could map the new ones too, and so grow the pool
 * without end. So by itself the daemon makes up only for what others have mapped while our allowance was
 * open, up to the size of that allowance (`gain`).
 *
 * That much cannot wait for an `apply`. Say that a server has all 100 pages of the pool, and a stranger has
 * 21 more made on demand, as surplus. The kernel takes surplus back from whoever frees pages next, so if the
 * server stopped or crashed, only 79 would be left for it. */
static void update_others(Ledger *ledger, OthersUse use, const Occasion *occasion)
{
    uint64_t expected = MAX(ledger->others + use.allocated, use.reserved);
    uint64_t gain = MIN(size_sub(use.others, expected), ledger->allowance.opened);
    uint64_t accepted = MAX(ledger->accepted + use.allocated, MIN(use.others, use.reserved)) + gain;
    uint64_t unmapped = size_sub(accepted, use.others);

    ledger->others = use.others;
    ledger->accepted = accepted - unmapped;
    ledger->let_in = count_after_unmapping(ledger->let_in + use.let_in + gain, unmapped, ledger->accepted);
    ledger->taken = count_after_unmapping(ledger->taken + gain, unmapped, ledger->accepted);
    ledger->gained += gain;
    ledger->allowance.opened -= gain;

    /* An `apply` or a request makes up for all that others have mapped, and so does the first plan of a boot.
     */
    if (occasion->growth == GROW_FREELY || !ledger->known) {
        ledger->accepted = use.others;
        ledger->taken = ledger->gained = 0;
    }
    ledger->known = true;
}

static void update_allowance(AllowanceLedger *ledger, const Pool *pool, const PoolOutcome *outcome,
                             const Occasion *occasion)
{
    if (pool->overcommit < size_add(ledger->theirs, ledger->least) ||
        pool->overcommit > size_add(ledger->theirs, ledger->most))
        ledger->theirs = pool->overcommit;
    ledger->least = ledger->most = pool->overcommit - ledger->theirs;
    if (outcome->allowance_refused)
        ledger->opened = MIN(ledger->opened, ledger->most);
    ledger->is_refused = outcome->allowance_refused || (ledger->is_refused && !occasion->is_daemon_start);
}

Ledger ledger_update(Ledger ledger, const Host *host, size_t p, OthersUse use, const Intent *intent)
{
    update_baseline(&ledger, &host->pools[p], intent);
    update_allowance(&ledger.allowance, &host->pools[p], &intent->outcome.pools[p], intent->occasion);
    /* An urgent plan leaves the counts of others' pages alone. It has not looked at the clusters, so it would
     * count the pages of a server that has just started among them. */
    if (!intent->occasion->is_urgent)
        update_others(&ledger, use, intent->occasion);
    return ledger;
}
