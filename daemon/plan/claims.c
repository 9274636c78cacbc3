#include "plan/claims.h"

/* The order */

/* A tier's rank in the list of claims; the lowest goes first. GROWTH ranks with PROMISED, so that a cluster
 * of higher priority can grow at the cost of a lower one's promise. */
static int place_of(Tier tier)
{
    return tier == TIER_GROWTH ? TIER_PROMISED : (int)tier;
}

static bool runs_or_has_asked(const Verdict *verdict)
{
    return verdict->is_starting || (verdict->consumer && verdict->consumer->usage.pid);
}

static bool is_kept_promise(const Claim *claim)
{
    return claim->tier == TIER_PROMISED && claim->verdict->record.shortfall == REASON_NONE;
}

static int compare(const void *first, const void *second)
{
    const Claim *a = first, *b = second;
    const Verdict *of_a = a->verdict, *of_b = b->verdict;
    /* The first row that differs decides, and the higher value goes first. */
    const long long keys[][2] = {
        { -place_of(a->tier), -place_of(b->tier) },
        { !a->accepts_fewer, !b->accepts_fewer },
        /* Among pinned grants (those that this occasion may not take away), the ones whose pages are still in
         * the pool go first. Say that another tool has emptied the 2MB pool. Growing it back must not take
         * the memory of a grant that is intact in the 1GB pool. */
        { a->tier == TIER_PINNED && a->is_in_pool, b->tier == TIER_PINNED && b->is_in_pool },
        { verdict_kind(of_a) != CONSUMER_ALLOCATION, verdict_kind(of_b) != CONSUMER_ALLOCATION },
        { of_a->priority, of_b->priority },
        { a->tier == TIER_PROMISED, b->tier == TIER_PROMISED },
        { a->is_in_pool, b->is_in_pool },
        /* If others have mapped so much that not all promises fit, one that the last plan kept goes before
         * one that it refused. So the same cluster goes without each time. */
        { is_kept_promise(a), is_kept_promise(b) },
        /* A cluster that fits the baseline, as set by vm.nr_hugepages, would start without hugekeep. So it
         * must not lose its pages to a larger one that would not (rule 9). */
        { a->fits_baseline, b->fits_baseline },
        { runs_or_has_asked(of_a), runs_or_has_asked(of_b) },
        { verdict_kind(of_a) == CONSUMER_CLUSTER, verdict_kind(of_b) == CONSUMER_CLUSTER },
        { of_a->size.version, of_b->size.version },
        { 0, strcmp(of_a->record.identity.name, of_b->record.identity.name) },
        /* The names go from A to Z. The rows below only make the order the same with every qsort(). */
        { 0, of_a - of_b },
        { (long long)b->pool, (long long)a->pool },
        { a->pages < b->pages, b->pages < a->pages },
    };

    FOR_EACH(key, keys, ARRAY_SIZE(keys))
        if ((*key)[0] != (*key)[1])
            return (*key)[0] > (*key)[1] ? -1 : 1;
    return 0;
}

void claims_sort(Claims *claims)
{
    if (claims->count)
        qsort(claims->items, claims->count, sizeof(Claim), compare);
}

void claims_add(Claims *claims, Claim claim)
{
    if (claim.pages)
        *ADD_TO(*claims) = claim;
}

void claims_free(Claims *claims)
{
    free(claims->items);
}

/* The claims of one consumer */

/* Two kinds of cluster need pages, though this plan cannot tell how many. One cannot be sized. The other has
 * a record but no `consumer`: it asked for pages in another pass, after this pass's look had begun. Neither
 * may count as needing none. */
static bool need_is_unknown(const Verdict *verdict)
{
    return verdict_is_unsized(verdict) || (!verdict->consumer && verdict->is_starting);
}

bool claims_is_reviewed(const Verdict *verdict, const Occasion *occasion)
{
    bool is_named = occasion->review == REVIEW_ALL || verdict->request;

    if (occasion->releases)
        return is_named;
    if (!occasion->serves_needs || need_is_unknown(verdict) || verdict_kind(verdict) == CONSUMER_ALLOCATION)
        return false;
    return is_named || (verdict->need && verdict_may_be_left_behind(verdict));
}

/* The part of a consumer's last grant that this occasion may not take away. */
static uint64_t pinned_pages(const Verdict *verdict, size_t p, const Occasion *occasion)
{
    const Record *record = &verdict->record;

    if (claims_is_reviewed(verdict, occasion))
        return 0;
    if (need_is_unknown(verdict))
        return record->grant.in[p];
    /* On an `apply` or a request for pages, the grant is not pinned. The consumer's need competes with its
     * neighbours' instead, by priority and promise, so a cluster of higher priority can take its unmapped
     * pages. */
    if (occasion->growth == GROW_FREELY)
        return 0;
    if (verdict_kind(verdict) == CONSUMER_ALLOCATION)
        return record->grant.in[p];
    if (verdict->skipped.id == REASON_NOT_STARTED_AT_BOOT && verdict->consumer->is_replaced)
        return 0;
    /* A grant grows to include all that its cluster has mapped, so it can exceed the promise. Say that a
     * cluster was promised 38 pages and was refused 99, but restarted anyway and mapped 99 by taking a
     * stopped neighbour's free pages. Only 38 are pinned, so that the neighbour gets the rest back once this
     * cluster stops. */
    return MIN(record->grant.in[p], record->promised.in[p]);
}

static void add(Claims *claims, const Conditions *conditions, Claim claim)
{
    claim.is_in_pool = claim.tier != TIER_DEMAND && claim.pages <= claim.verdict->in_pool.in[claim.pool];
    claim.fits_baseline = claim.pages <= conditions->ledgers[claim.pool].baseline;
    claims_add(claims, claim);
}

static void claim_last_grant(Claims *claims, const Conditions *conditions, const Verdict *verdict, size_t p)
{
    const Occasion *occasion = conditions->intent->occasion;
    uint64_t grant = verdict->record.grant.in[p], pinned = pinned_pages(verdict, p, occasion);

    add(claims, conditions, (Claim){ TIER_FIXED, verdict, p, .pages = verdict->mapped.in[p] });
    /* After a backend's crash, a server unmaps its segment and maps it again without asking. Its pages look
     * free in between, so its whole grant counts as mapped. */
    if (verdict->is_about_to_map)
        add(claims, conditions, (Claim){ TIER_FIXED, verdict, p, .pages = grant });

    add(claims, conditions, (Claim){ TIER_PINNED, verdict, p, .pages = pinned });
    /* Where a cluster's need is not known, its grant stands in: if the pool has lost those pages, the kernel
     * may make them on demand. */
    if (verdict_kind(verdict) == CONSUMER_CLUSTER && (!occasion->serves_needs || need_is_unknown(verdict)))
        add(claims, conditions, (Claim){ TIER_DEMAND, verdict, p, .pages = pinned });

    /* What is left of the old grant is kept while there is room. A grant that is under review is kept only if
     * the new need is refused, since the cluster could still start with its old settings. */
    add(claims, conditions,
        (Claim){ TIER_SPARE, verdict, p, .pages = grant,
                 .only_if_refused = claims_is_reviewed(verdict, occasion) });
}

static void claim_need(Claims *claims, const Conditions *conditions, const Verdict *verdict)
{
    size_t p = verdict->pool;

    if (verdict_kind(verdict) == CONSUMER_ALLOCATION) {
        add(claims, conditions, (Claim){ TIER_SPARE, verdict, p, .pages = verdict->need, .is_need = true });
    } else if (!verdict_has_grown(verdict)) {
        add(claims, conditions,
            (Claim){ TIER_PROMISED, verdict, p, .pages = verdict->need, .is_need = true });
    } else {
        /* A cluster that needs more than its promise keeps the promised pages, so that it can go back to its
         * old settings. But if they are not all in the pool, as after a reboot, the pool does not grow for
         * them. Say that the cluster was promised 38 pages and is refused the 99 that it now needs. It cannot
         * start on 38, but it could on those and a neighbour's 72 free pages, and the neighbour's start would
         * then fail. */
        uint64_t kept = MIN(verdict->record.promised.in[p], verdict->record.grant.in[p]);
        if (kept <= verdict->in_pool.in[p])
            add(claims, conditions, (Claim){ TIER_PROMISED, verdict, p, .pages = kept });
        add(claims, conditions, (Claim){ TIER_GROWTH, verdict, p, .pages = verdict->need, .is_need = true });
    }

    if (verdict->request && verdict->request->accepts_fewer)
        add(claims, conditions,
            (Claim){ TIER_SPARE, verdict, p, .pages = verdict->need, .accepts_fewer = true });
    if (verdict_may_start(verdict) && conditions->intent->occasion->serves_needs)
        add(claims, conditions, (Claim){ TIER_DEMAND, verdict, p, .pages = verdict->pages, .is_need = true });
}

Claims claims_list(const Verdicts *verdicts, const Conditions *conditions)
{
    Claims claims = { 0 };

    FOR_EACH_IN(verdict, *verdicts) {
        if (!verdict_is_managed(verdict))
            continue;
        for (size_t p = 0; p < conditions->host->pool_count; p++)
            claim_last_grant(&claims, conditions, verdict, p);
        claim_need(&claims, conditions, verdict);
    }
    claims_sort(&claims);
    return claims;
}
