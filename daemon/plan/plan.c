/* plan_make(), step by step. Each step's rules are in the file that it calls. */
#include "plan/plan.h"

#include "plan/steps.h"

/* What the occasion allows */

/* Returns the occasion without what the config and the moment rule out. For example, a daemon that starts on
 * a host where servers have run already grows the pools only gently, as when it notices a change. */
static Occasion narrow_occasion(Occasion occasion, const Intent *intent, const State *state, bool is_boot)
{
    const Policy *policy = &intent->policy;
    bool is_roots_apply = occasion_is_whole_plan(&occasion) && intent->caller.pid;

    if (policy->observe && intent->is_daemon && occasion.writes && !is_roots_apply) {
        occasion.only_observes = true;
        occasion.growth = GROW_NEVER;
        occasion.review = REVIEW_ASKED;
        occasion.sets_knobs = occasion.reserves = false;
    } else if (occasion.is_daemon_start && !is_boot) {
        occasion.growth = GROW_GENTLY;
        occasion.review = REVIEW_ASKED;
    } else if (occasion.growth == GROW_GENTLY && (!policy->follow || intent->backing_off)) {
        occasion.growth = policy->follow ? GROW_SURPLUS : GROW_NEVER;
        occasion.sets_knobs = false;
    }
    occasion.may_allow &= policy->follow && !policy->observe && policy->on_demand != ON_DEMAND_NEVER &&
                          (intent->is_daemon || intent->daemon_runs);
    /* A server may have made pages on demand by an allowance that this plan closes. Those must become part of
     * the pool, or the server could not get them back after a crash (rule 3). */
    if (occasion.growth == GROW_NEVER && !occasion.may_allow && state_has_allowance(state))
        occasion.growth = GROW_SURPLUS;
    return occasion;
}

/* Who is there, and what each needs */

static OthersUse find_others(const Verdicts *verdicts, const Host *host, size_t p)
{
    OthersUse use = { .others = pool_in_use(&host->pools[p]) };

    FOR_EACH_IN(verdict, *verdicts) {
        if (verdict_is_managed(verdict))
            use.others = size_sub(use.others, verdict->mapped.in[p]);
        if (verdict_kind(verdict) == CONSUMER_RESERVE)
            use.reserved += verdict->record.grant.in[p];
    }
    return use;
}

static void add_allocations(Plan *plan, const Consumers *consumers, const Host *host, const Intent *intent)
{
    bool reserves = intent->occasion->reserves || intent->occasion->adds_on_top;
    size_t first = plan->verdicts.count;

    for (size_t r = 0; r < intent->request_count; r++) {
        const Match *match = &consumers->matches[r];
        Reply *reply = &plan->replies[r];
        *reply = (Reply){ .code = match->code, .error = match->error };
        if (match->code == 0 && !match->has_consumer && reserves &&
            allocations_add(&plan->verdicts, consumers, host, &intent->requests[r]) < 0)
            reply->code =
                error_set(&reply->error, -EBUSY,
                          "this user has %d reservations that are not mapped yet; they end after 60 s",
                          ALLOCATIONS_A_USER_MAX);
    }
    for (size_t i = first; i < plan->verdicts.count; i++)
        needs_assess(&plan->verdicts.items[i], consumers, host, intent->occasion);
}

/* Makes the verdicts, and fills in who each consumer is and what it needs. `ret_use` gets, for each pool,
 * what others use of it. */
static void find_needs(Plan *plan, const Consumers *consumers, const Host *host, const State *state,
                       const Intent *intent, OthersUse *ret_use)
{
    plan->verdicts = recall_consumers(consumers, host, state, intent);
    FOR_EACH_IN(verdict, plan->verdicts) {
        needs_assess(verdict, consumers, host, intent->occasion);
        uint64_t due_usec = grants_return_idle(&plan->verdicts, verdict, consumers, host, &intent->policy);
        if (due_usec && (!plan->return_usec || due_usec < plan->return_usec))
            plan->return_usec = due_usec;
        verdict->grant = verdict->record.grant;
    }

    for (size_t p = 0; p < host->pool_count; p++)
        ret_use[p] = find_others(&plan->verdicts, host, p);
    allocations_end(&plan->verdicts, consumers, host, intent, state->ledgers, ret_use);
    add_allocations(plan, consumers, host, intent);
}

/* Who gets pages */

static Conditions conditions_for(const Host *host, const State *state, const Intent *intent,
                                 const OthersUse *use)
{
    Conditions conditions = { .host = host, .intent = intent };

    for (size_t p = 0; p < host->pool_count; p++)
        conditions.ledgers[p] = ledger_update(state->ledgers[p], host, p, use[p], intent);
    return conditions;
}

/* Sets each verdict's `in_pool`: how much of its grant was really in the pools before this pass. That is less
 * than the grant if a pool was lowered, or other programs have mapped the pages.
 *
 * One case is left out. While hugekeep lets the kernel make pages on demand (nr_overcommit_hugepages), other
 * programs can take some too. This pass adds as many to the pool, so that no cluster loses by it, and so they
 * do not count as missing. */
static void find_pages_in_pool(Verdicts *verdicts, const Conditions *conditions)
{
    const Limits *limits = &conditions->intent->limits;
    CoverQuery query = { 0 };

    for (size_t p = 0; p < conditions->host->pool_count; p++)
        query.sizes.in[p] = MAX(limits->totals.in[p], tally_size_with_gain(conditions, p));

    AUTO_FREE Cover *covers = fit_cover(verdicts, conditions, query);
    for (size_t i = 0; i < verdicts->count; i++)
        for (size_t p = 0; p < conditions->host->pool_count; p++)
            verdicts->items[i].in_pool.in[p] = MIN(covers[i].held.in[p], verdicts->items[i].grant.in[p]);
}

/* Decides which claims are held, and then checks that each held need is also covered. Say that a cluster's
 * claim for 100 pages is held, but another user has mapped 30 of them, and this occasion may not grow the
 * pool to make up for those. The cluster then gets a shortfall, like one whose claim was refused. */
static void weigh_claims(Tally *tally, const Claims *claims)
{
    const Host *host = tally->conditions->host;
    CoverQuery query = { .shares = tally->shares };

    weigh_for_pools(tally, claims);
    for (size_t p = 0; p < host->pool_count; p++)
        query.sizes.in[p] = tally_target(tally, p);

    AUTO_FREE Cover *covers = fit_cover(tally->verdicts, tally->conditions, query);
    for (size_t i = 0; i < tally->verdicts->count; i++) {
        const Verdict *verdict = &tally->verdicts->items[i];
        const PoolBounds *bounds = &tally->bounds[verdict->pool];
        Share *share = &tally->shares[i];
        if (!verdict->need || share->shortfall != REASON_NONE || covers[i].covered)
            continue;
        share->shortfall =
            tally_size(tally, verdict->pool) > bounds->cap ? bounds->cap_reason : REASON_PAGES_TAKEN;
        share->room_bytes = size_mul(covers[i].usable, host->pools[verdict->pool].page_bytes);
    }
}

/* A status is planned like an `apply`, but must also tell what the daemon does when no one asks. So this
 * weighs the claims again as for a noticed change, to find whose need the daemon holds back, and how many
 * pages it will give back. */
static void add_daemons_view(Plan *plan, const Host *host, const State *state, Intent intent,
                             const OthersUse *use)
{
    const Occasion occasion = narrow_occasion(OCCASION_FOLLOW, &intent, state, false);

    intent.occasion = &occasion;
    const Conditions conditions = conditions_for(host, state, &intent, use);
    CLEANUP(claims_free) Claims claims = claims_list(&plan->verdicts, &conditions);
    CLEANUP(tally_free) Tally tally = tally_for_plan(&plan->verdicts, &conditions);

    weigh_claims(&tally, &claims);
    FOR_EACH_IN(verdict, plan->verdicts) {
        verdict->unattended = *tally_share(&tally, verdict);
        for (size_t p = 0; p < host->pool_count; p++)
            tally.held[CONSUMER_CLUSTER].in[p] -=
                MIN(verdict->record.unneeded.in[p], verdict->unattended.held.in[p]);
    }
    for (size_t p = 0; p < host->pool_count; p++)
        plan->pools[p].returning = size_sub(pool_persistent(&host->pools[p]), tally_target(&tally, p));
}

/* What is to be written */

/* The consumer has asked for pages, and has not mapped them yet. */
static bool awaits_pages(const Verdict *verdict)
{
    return verdict->request && !(verdict->consumer && verdict->consumer->usage.settled);
}

/* If a caller is bound to some NUMA nodes, the pages that the pool gains for that caller are taken from those
 * nodes. The rest of the growth is not affected. */
static void bind_growth(Plan *plan, const Host *host, size_t p)
{
    uint64_t left = size_sub(plan->pools[p].target, host->pools[p].total);
    NodeSet allowed = plan->nodes & host_nodes(host);

    FOR_EACH_IN(verdict, plan->verdicts) {
        NodeSet nodes = awaits_pages(verdict) ? verdict->request->nodes & allowed : 0;
        /* If something has lowered the pool, the caller's old grant may be gone too, so only what it has
         * mapped counts. */
        uint64_t has = plan->pools[p].lost ? verdict->mapped.in[p] : verdict->record.grant.in[p];
        uint64_t pages = MIN(size_sub(verdict->share.held.in[p], has), left);
        if (!nodes || nodes == allowed || !pages)
            continue;
        *ADD_TO(plan->pools[p].bound) = (BoundGrowth){ nodes, pages };
        left -= pages;
    }
}

/* Notes in `has_demand_pages` whether the next `apply` is to spread the pool over the NUMA nodes again. That
 * is needed once pages made on demand join the pool, since the kernel takes them all from one node. It is not
 * done once a server or a caller has been bound to some nodes, whose pages must stay there. */
static void note_placement(Ledger *ledger, const Plan *plan, const Host *host, size_t p,
                           const PoolOutcome *outcome)
{
    const Pool *pool = &host->pools[p];

    FOR_EACH_IN(verdict, plan->verdicts) {
        NodeSet nodes = verdict->request ? verdict->request->nodes : 0;
        if (verdict->consumer && verdict->consumer->usage.pid)
            nodes = verdict->consumer->usage.nodes;
        ledger->has_bound_user |= verdict->pool == p && verdict->pages && host_is_bound(host, nodes);
    }
    ledger->has_demand_pages |= pool->surplus && plan->pools[p].target > pool_persistent(pool);

    /* If this pass has moved pages between nodes and there are still some to move, the receiving node lacks
     * the memory. Another try would do no better. */
    bool move_fell_short = outcome->has_moved && spread_find_move(pool, plan->nodes, 0, true).pages;
    if (ledger->has_bound_user || move_fell_short || !spread_uneven(pool, plan->nodes))
        ledger->has_demand_pages = false;
}

static void plan_pool(Plan *plan, const Tally *tally, const Ledger *old, size_t p)
{
    const Conditions *conditions = tally->conditions;
    const Intent *intent = conditions->intent;
    const Pool *pool = &conditions->host->pools[p];
    const PoolOutcome *outcome = &intent->outcome.pools[p];
    PoolPlan *planned = &plan->pools[p];

    *planned = (PoolPlan){ .target = tally_target(tally, p), .ledger = conditions->ledgers[p] };
    planned->resize = planned->target != pool_persistent(pool);
    if (pool_persistent(pool) < old->floor)
        planned->lost = old->ceiling - pool_persistent(pool);
    bind_growth(plan, conditions->host, p);
    note_placement(&planned->ledger, plan, conditions->host, p, outcome);
    if (occasion_is_whole_plan(intent->occasion))
        planned->move =
            spread_find_move(pool, plan->nodes, planned->ledger.baseline, planned->ledger.has_demand_pages);

    /* When nr_hugepages is raised, the kernel adds the new pages only at the very end of the write. A server
     * that starts during the write finds none, and has its pages made on demand, so the pool ends up with
     * twice what the server needs. The extra pages show as both free and surplus, and are to be given
     * back. */
    if (outcome->has_new_pages && !planned->resize && !intent->outcome.is_final)
        planned->doubled = MIN(pool->surplus, pool_available(pool));

    /* Moving pages between nodes adds some before it removes any. So it needs room, and waits until the pool
     * has its size and the kernel has refused nothing. */
    if (planned->resize || planned->doubled || outcome->has_moved || outcome->growth != STOP_DONE ||
        outcome->cannot_shrink || intent->outcome.is_final)
        return;
    Pages targets = { 0 };
    for (size_t other = 0; other < conditions->host->pool_count; other++)
        targets.in[other] = tally_target(tally, other);
    uint64_t room = tally_room_bytes(conditions, &targets) / pool->page_bytes;
    planned->move_step = MIN(MIN(planned->move.pages, pool_step(pool)), room);
}

static void plan_allowances(Plan *plan, const Tally *tally, const Consumers *consumers, const State *state)
{
    Pages sizes = { 0 }, lost = { 0 };

    for (size_t p = 0; p < tally->conditions->host->pool_count; p++) {
        const PoolPlan *planned = &plan->pools[p];
        sizes.in[p] = planned->target + planned->move_step;
        lost.in[p] = planned->lost;
        /* While this urgent pass runs, another pass may be growing the pool, up to the ledger's `ceiling`.
         * The allowance is planned for that size, so that the two together stay within the limits. */
        if (plan->occasion.is_urgent && !planned->lost)
            sizes.in[p] = MAX(sizes.in[p], state->ledgers[p].ceiling);
    }
    plan->allowances = allowances_plan(tally, consumers, &sizes, &lost, plan->changed_usec > 0);
}

/* Whether a growth that falls short may drop the page cache. With `drop_caches = starting` it may only while
 * the cache is of little worth: at boot, or for a server that is starting. An occasion that serves no
 * cluster's need, such as `hugekeep bench` or the daemon's stop, never may. */
static bool may_drop_caches(const Plan *plan, const Intent *intent, bool is_boot)
{
    if (!plan->occasion.serves_needs)
        return false;
    if (intent->policy.drop_caches != DROP_CACHES_STARTING)
        return intent->policy.drop_caches == DROP_CACHES_ALWAYS;
    FOR_EACH_IN(verdict, plan->verdicts)
        if (plan->occasion.reserves && verdict->consumer && awaits_pages(verdict))
            return true;
    return is_boot && occasion_is_whole_plan(&plan->occasion);
}

/* When to plan again */

/* Whether the consumer's verdict can change with no event that the daemon watches for. */
static bool may_change_unseen(const Verdict *verdict)
{
    const Consumer *consumer = verdict->consumer;
    ReasonId shortfall = verdict->share.shortfall, problem = verdict->size.problem.id;
    bool waits_for_memory = shortfall == REASON_HELD_BACK_FOR_MEMORY || shortfall == REASON_KEEP_AVAILABLE;
    bool is_starting = consumer && consumer->usage.visible && !consumer->usage.settled;
    /* inotify does not tell us when a file that was not trusted gets safe permissions, and files that could
     * not be read have no watch at all. */
    bool is_unwatched = problem == REASON_UNTRUSTED || (problem != REASON_NONE && !verdict->size.fingerprint);
    bool is_unknown = consumer && consumer->is_managed && (consumer->is_unseen || is_unwatched);

    return waits_for_memory || is_starting || is_unknown || verdict->record.retry_usec ||
           verdict_kind(verdict) == CONSUMER_ALLOCATION;
}

static bool is_provisional(const Plan *plan, const Consumers *consumers, const Intent *intent)
{
    bool any_lost = false, any_allowed = false;

    for (size_t p = 0; p < POOLS_MAX; p++) {
        any_lost |= plan->pools[p].lost > 0;
        any_allowed |= plan->allowances.of[p].pages > 0;
    }
    if (plan->occasion.is_urgent)
        return plan->occasion.notes_change || any_lost;
    FOR_EACH_IN(verdict, plan->verdicts)
        if (may_change_unseen(verdict))
            return true;
    /* A plan that leaves an allowance open must be made again later too, since the allowance was sized by the
     * available memory, which changes. */
    return any_allowed || consumers->problems.count || intent->outcome.is_final;
}

/* When a cluster's files last changed without the daemon having looked at them since; or 0. Until that look,
 * the cluster's need is unknown. Only a look at every cluster counts, and only if it began after the change.
 */
static uint64_t unseen_change_usec(const Consumers *consumers, const Host *host, const State *state,
                                   const Intent *intent)
{
    bool has_seen_all = intent->is_daemon && intent->occasion->serves_needs && !intent->request_count;

    if (intent->occasion->notes_change)
        return host->now_usec;
    return has_seen_all && consumers->began_usec > state->changed_usec ? 0 : state->changed_usec;
}

Plan plan_make(const Consumers *consumers, const Host *host, const State *state, const Intent *given)
{
    /* A boot lasts until the first server has started. */
    const bool is_boot = !consumers->any_has_started && !state_any_has_run(state);
    const Occasion occasion = narrow_occasion(*given->occasion, given, state, is_boot);
    Intent intent = *given;
    OthersUse use[POOLS_MAX] = { 0 };

    intent.occasion = &occasion;
    Plan plan = {
        .occasion = occasion,
        .nodes = spread_nodes(host, intent.policy.nodes),
        .keep_bytes = amount_bytes(intent.policy.keep_available, host->memory_bytes),
        .changed_usec = unseen_change_usec(consumers, host, state, &intent),
        .applied_usec = occasion_is_whole_plan(given->occasion) ? intent.config_usec : state->applied_usec,
        .replies = must(calloc(intent.request_count + 1, sizeof(Reply))),
    };
    find_needs(&plan, consumers, host, state, &intent, use);
    const Conditions conditions = conditions_for(host, state, &intent, use);
    find_pages_in_pool(&plan.verdicts, &conditions);

    /* First the claims for pages in the pools, which decide the pools' sizes. */
    CLEANUP(claims_free) Claims claims = claims_list(&plan.verdicts, &conditions);
    CLEANUP(tally_free) Tally tally = tally_for_plan(&plan.verdicts, &conditions);
    weigh_claims(&tally, &claims);
    FOR_EACH_IN(verdict, plan.verdicts) {
        verdict->share = *tally_share(&tally, verdict);
        verdict->covered = verdict->need && verdict->share.shortfall == REASON_NONE;
    }
    for (size_t p = 0; p < host->pool_count; p++)
        plan_pool(&plan, &tally, &state->ledgers[p], p);

    /* The claims that are left to the allowances. */
    weigh_for_allowance(&tally, &claims);
    plan_allowances(&plan, &tally, consumers, state);

    plan.clusters_group = knobs_clusters_group(&plan.verdicts);
    for (Knob knob = 0; knob < KNOB_COUNT; knob++)
        plan.knobs[knob] = knobs_plan(knob, host, state->knobs[knob], &intent, plan.clusters_group);
    plan.may_drop_caches = may_drop_caches(&plan, &intent, is_boot);
    plan.is_provisional = is_provisional(&plan, consumers, &intent);

    /* A plan that is only shown changes no grant, so its answers go by the old ones. */
    if (occasion.writes)
        grants_update(&plan.verdicts, &occasion);
    if (occasion.is_status && intent.is_daemon)
        add_daemons_view(&plan, host, state, intent, use);
    answers_fill(&plan.verdicts, plan.replies, consumers, &conditions);
    return plan;
}

void plan_free(Plan *plan)
{
    FOR_EACH(pool, plan->pools, POOLS_MAX)
        free(pool->bound.items);
    free(plan->verdicts.items);
    free(plan->replies);
    *plan = (Plan){ 0 };
}

bool plan_has_writes(const Plan *plan)
{
    FOR_EACH(pool, plan->pools, POOLS_MAX)
        if (pool->resize || pool->doubled || pool->move_step)
            return true;
    FOR_EACH(allowance, plan->allowances.of, POOLS_MAX)
        if (allowance->pages != allowance->found)
            return true;
    FOR_EACH(knob, plan->knobs, KNOB_COUNT)
        if (knob->write.text[0])
            return true;
    return false;
}
