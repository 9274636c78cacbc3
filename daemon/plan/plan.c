/* plan_make(), step by step. Each step's rules are in the file that it calls. */
#include "plan/plan.h"

#include "plan/admit.h"
#include "plan/allocations.h"
#include "plan/answers.h"
#include "plan/fell_back.h"
#include "plan/needs.h"
#include "plan/recall.h"
#include "plan/settle.h"
#include "plan/spread.h"

/* Pages in use by anything but the consumers that we manage. */
static Pages find_others(const Verdicts *verdicts, const Host *host)
{
    Pages others = { 0 };

    for (size_t p = 0; p < host->pool_count; p++) {
        others.in[p] = pool_in_use(&host->pools[p]);
        FOR_EACH_IN(verdict, *verdicts)
            if (verdict_is_managed(verdict))
                others.in[p] = size_sub(others.in[p], verdict->mapped.in[p]);
    }
    return others;
}

static void add_allocations(Plan *plan, const Consumers *consumers, const Host *host, const Intent *intent)
{
    bool reserves = intent->occasion == OCCASION_RESERVE || intent->occasion == OCCASION_BORROW;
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
        needs_assess(&plan->verdicts.items[i], consumers, host);
}

static Pages admit(Plan *plan, const Conditions *conditions, const Intent *intent)
{
    Pages targets = admit_demands(conditions, plan->demands, plan->verdicts.count);

    for (size_t i = 0; i < plan->verdicts.count && intent->occasion == OCCASION_BORROW; i++) {
        const Verdict *verdict = &plan->verdicts.items[i];
        if (!verdict->request || verdict->consumer)
            continue;
        plan->demands[i].pages = verdict->pages;
        admit_on_top(conditions, &plan->demands[i], &targets);
    }
    return targets;
}

/* It has asked for pages that it is yet to map. */
static bool awaits_pages(const Verdict *verdict)
{
    return verdict->request && !(verdict->consumer && verdict->consumer->usage.settled);
}

/* A caller's binding places its own pages, and no one else's. */
static void bind_growth(Plan *plan, const Host *host, size_t p)
{
    uint64_t left = size_sub(plan->pools[p].target, host->pools[p].total);
    NodeSet allowed = 0;

    FOR_EACH(node, host->pools[p].nodes, host->pools[p].node_count)
        allowed |= plan->nodes & UINT64_C(1) << node->id;
    for (size_t i = 0; i < plan->verdicts.count; i++) {
        const Verdict *verdict = &plan->verdicts.items[i];
        const Demand *demand = &plan->demands[i];
        NodeSet nodes = awaits_pages(verdict) ? verdict->request->nodes & allowed : 0;
        /* In a pool that was lowered, its last grant may be gone too. */
        uint64_t has = plan->pools[p].was_lowered ? demand->mapped.in[p] : demand->had.in[p];
        uint64_t pages = MIN(size_sub(demand->held.in[p], has), left);
        if (!nodes || nodes == allowed || !pages)
            continue;
        *ADD_TO(plan->pools[p].bound) = (BoundGrowth){ nodes, pages };
        left -= pages;
    }
}

static void plan_pool(Plan *plan, const Conditions *conditions, const Ledger *old, uint64_t target, size_t p)
{
    const Pool *pool = &conditions->host->pools[p];
    const PoolOutcome *outcome = &conditions->outcome.pools[p];
    PoolPlan *planned = &plan->pools[p];

    *planned =
        (PoolPlan){ .target = target, .others = conditions->others.in[p], .ledger = conditions->ledgers[p] };
    planned->was_lowered = pool_persistent(pool) < old->ceiling && outcome->growth == STOP_DONE;
    /* After one short growth the target is within the pool; a second means that no write gets through. */
    planned->resize =
        target < pool_persistent(pool) || (target > pool_persistent(pool) && outcome->short_growths < 2);
    bind_growth(plan, conditions->host, p);

    if (plan->mandate.reviews_all)
        planned->misplaced = spread_misplaced(pool, plan->nodes, planned->ledger.baseline);
    /* A move adds before it removes, so it needs room, and a pool that can go both ways. */
    if (!planned->resize && !outcome->has_moved && outcome->growth == STOP_DONE && !outcome->cannot_shrink) {
        uint64_t room = limits_room_bytes(conditions) / pool->page_bytes;
        planned->move_step = MIN(MIN(planned->misplaced, pool_step(pool)), room);
    }
}

/* With `drop_caches = starting`, only while the cache is of little worth: at boot, or for a server's start.
 * Never for a benchmark. */
static bool may_drop_caches(const Plan *plan, const Intent *intent)
{
    if (intent->occasion == OCCASION_BORROW)
        return false;
    if (intent->policy.drop_caches != DROP_CACHES_STARTING)
        return intent->policy.drop_caches == DROP_CACHES_ALWAYS;
    FOR_EACH_IN(verdict, plan->verdicts)
        if (intent->occasion == OCCASION_RESERVE && verdict->consumer && awaits_pages(verdict))
            return true;
    return plan->mandate.is_boot;
}

static bool is_provisional(const Plan *plan, const Consumers *consumers)
{
    /* The room moves with the available memory, and no watch tells when a stranger maps or frees pages. */
    FOR_EACH(allowance, plan->allowances.of, POOLS_MAX)
        if (allowance->pages)
            return true;
    for (size_t i = 0; i < plan->verdicts.count; i++) {
        const Verdict *verdict = &plan->verdicts.items[i];
        const Consumer *consumer = verdict->consumer;
        ReasonId shortfall = plan->demands[i].shortfall;

        bool waits_for_memory =
            shortfall == REASON_HELD_BACK_FOR_MEMORY || shortfall == REASON_KEEP_AVAILABLE;
        bool is_starting = consumer && consumer->usage.visible && !consumer->usage.settled;
        /* No watch tells of a changed mode, and files that could not be read have no watch at all. */
        ReasonId problem = verdict->size.problem.id;
        bool is_unwatched =
            problem == REASON_UNTRUSTED || (problem != REASON_NONE && !verdict->size.fingerprint);
        bool is_unknown = consumer && consumer->is_managed && (consumer->is_unseen || is_unwatched);
        if (waits_for_memory || is_starting || is_unknown || verdict->record.retry_usec ||
            verdict->record.identity.kind == CONSUMER_ALLOCATION)
            return true;
    }
    return consumers->problems.count > 0;
}

/* Only the daemon's own look at every cluster, begun after the change, has seen it. */
static uint64_t unseen_change_usec(const Consumers *consumers, const State *state, const Intent *intent,
                                   Mandate mandate)
{
    bool has_seen_all = intent->is_daemon && mandate.serves_needs && !intent->request_count;

    return has_seen_all && consumers->began_usec > state->changed_usec ? 0 : state->changed_usec;
}

Plan plan_make(const Consumers *consumers, const Host *host, const State *state, const Intent *intent)
{
    Plan plan = {
        .mandate = intent_mandate(intent, state, consumers->any_has_started),
        .nodes = spread_nodes(host, intent->policy.nodes),
        .keep_bytes = amount_bytes(intent->policy.keep_available, host->memory_bytes),
        .replies = must(calloc(intent->request_count + 1, sizeof(Reply))),
    };

    /* Who is there, and what each needs. */
    plan.verdicts = recall_consumers(consumers, host, state, intent, plan.mandate);
    FOR_EACH_IN(verdict, plan.verdicts)
        needs_assess(verdict, consumers, host);

    /* What others use, and the allocations by size that end and begin. */
    Pages others = find_others(&plan.verdicts, host), mapped_since = { 0 };
    Ledger ledgers[POOLS_MAX];
    for (size_t p = 0; p < POOLS_MAX; p++) {
        ledgers[p] = state->ledgers[p];
        mapped_since.in[p] = size_sub(others.in[p], state->others.in[p]);
    }
    allocations_end(&plan.verdicts, consumers, host, intent, mapped_since, ledgers);
    add_allocations(&plan, consumers, host, intent);

    /* Who gets pages. */
    Conditions conditions = conditions_make(host, intent, plan.mandate, ledgers, &others);
    plan.demands = must(calloc(plan.verdicts.count + 1, sizeof(Demand)));
    for (size_t i = 0; i < plan.verdicts.count; i++)
        plan.demands[i] = needs_demand(&plan.verdicts.items[i], consumers, host, intent, plan.mandate);
    Pages targets = admit(&plan, &conditions, intent);
    settle_grants(&plan.verdicts, plan.demands, &conditions, intent, &targets);

    /* What is to be written. */
    Pages peaks = { 0 };
    for (size_t p = 0; p < host->pool_count; p++) {
        plan_pool(&plan, &conditions, &state->ledgers[p], targets.in[p], p);
        peaks.in[p] = targets.in[p] + plan.pools[p].move_step;
    }
    plan.changed_usec = unseen_change_usec(consumers, state, intent, plan.mandate);
    plan.allowances =
        allowances_plan(&conditions, consumers, &plan.verdicts, plan.demands, &peaks, plan.changed_usec > 0);
    gid_t group = knobs_clusters_group(&plan.verdicts);
    for (Knob knob = 0; knob < KNOB_COUNT; knob++)
        plan.knobs[knob] = knobs_plan(knob, host, state->knobs[knob], intent, plan.mandate, group);
    plan.may_drop_caches = may_drop_caches(&plan, intent);
    plan.is_provisional = is_provisional(&plan, consumers);

    /* What each is told. */
    answers_fill(&plan.verdicts, plan.demands, plan.replies, consumers, &conditions, ledgers, intent);
    for (size_t i = 0; i < consumers->count; i++)
        if (occasion_writes(intent->occasion) && plan.mandate.serves_needs)
            fell_back_note(&plan.verdicts.items[i], &plan.demands[i], &conditions);
    return plan;
}

/* What has been taken out of the pools, of the pages that the last plan had there for its grants. */
static Pages find_lost(const Host *host, const State *state)
{
    Pages lost = { 0 };

    for (size_t p = 0; p < host->pool_count; p++) {
        const Ledger *ledger = &state->ledgers[p];
        uint64_t granted = 0;
        FOR_EACH_IN(record, state->records)
            granted += record->grant.in[p];
        if (granted)
            lost.in[p] = size_sub(MIN(granted + state->others.in[p], ledger->ceiling),
                                  pool_persistent(&host->pools[p]));
    }
    return lost;
}

Plan plan_for_sign(const Host *host, const State *state, const Intent *intent)
{
    Plan plan = { .mandate = intent_mandate(intent, state, true), .changed_usec = state->changed_usec };
    Conditions conditions = conditions_make(host, intent, plan.mandate, state->ledgers, &state->others);
    Pages lost = find_lost(host, state);

    for (size_t p = 0; p < host->pool_count; p++)
        plan.pools[p].target = pool_persistent(&host->pools[p]);
    if (intent->occasion == OCCASION_CHANGED) {
        plan.changed_usec = host->now_usec;
        plan.allowances = allowances_for_change(&conditions);
    } else {
        plan.allowances = allowances_for_loss(&conditions, &lost);
    }
    plan.is_provisional = intent->occasion == OCCASION_CHANGED || !pages_are_none(&lost);
    return plan;
}

void plan_free(Plan *plan)
{
    FOR_EACH(pool, plan->pools, POOLS_MAX)
        free(pool->bound.items);
    free(plan->verdicts.items);
    free(plan->demands);
    free(plan->replies);
    *plan = (Plan){ 0 };
}

bool plan_has_writes(const Plan *plan)
{
    FOR_EACH(pool, plan->pools, POOLS_MAX)
        if (pool->resize || pool->move_step)
            return true;
    FOR_EACH(allowance, plan->allowances.of, POOLS_MAX)
        if (allowance->pages != allowance->found)
            return true;
    FOR_EACH(knob, plan->knobs, KNOB_COUNT)
        if (knob->write.text[0])
            return true;
    return false;
}

static State state_of_pools(const Plan *plan, const Host *host)
{
    State state = { .has_account = true, .changed_usec = plan->changed_usec };

    for (size_t p = 0; p < host->pool_count; p++) {
        state.ledgers[p] = plan->pools[p].ledger;
        state.ledgers[p].allowance = plan->allowances.of[p].ledger;
        state.in_use.in[p] = pool_in_use(&host->pools[p]);
        state.others.in[p] = plan->pools[p].others;
    }
    for (Knob knob = 0; knob < KNOB_COUNT; knob++)
        state.knobs[knob] = plan->knobs[knob].history;
    return state;
}

State plan_intended_state(const Plan *plan, const Host *host)
{
    State state = state_of_pools(plan, host);

    for (size_t p = 0; p < host->pool_count; p++) {
        state.ledgers[p].ceiling =
            MAX(state.ledgers[p].ceiling, plan->pools[p].target + plan->pools[p].move_step);
        state.ledgers[p].allowance = allowance_intended(&plan->allowances.of[p]);
    }
    FOR_EACH_IN(verdict, plan->verdicts) {
        /* The next plan makes a new allocation again, from its request. */
        if (!verdict_is_managed(verdict) || (verdict->request && !verdict->consumer))
            continue;
        Record *record = ADD_TO(state.records);
        *record = verdict->record;
        /* It goes with `in_use`, by which a reader tells that the account is up to date. */
        record->mapped = verdict->mapped;
    }
    return state;
}

State plan_final_state(const Plan *plan, const Host *host)
{
    State state = state_of_pools(plan, host);

    for (size_t i = 0; i < plan->verdicts.count; i++) {
        const Verdict *verdict = &plan->verdicts.items[i];
        /* What was not found again, and holds no pages, is forgotten. */
        if (verdict->consumer ? verdict->consumer->is_managed : !pages_are_none(&verdict->grant))
            *ADD_TO(state.records) = settle_record(verdict, &plan->demands[i]);
    }
    return state;
}
