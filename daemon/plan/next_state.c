/* What to remember of a plan. */
#include "plan/plan.h"
#include "plan/steps.h"

static AllowanceLedger allowance_ledger(const Plan *plan, size_t p)
{
    const Allowance *allowance = &plan->allowances.of[p];
    AllowanceLedger ledger = plan->pools[p].ledger.allowance;

    ledger.least = 0;
    ledger.most = MAX(allowance->found, allowance->pages);
    ledger.opened = MAX(ledger.opened, allowance->pages);
    ledger.opens_at_change = allowance->opens_at_change;
    return ledger;
}

/* An urgent plan has looked at no cluster. So it records only the allowances, and leaves the rest for the
 * look that follows. */
static State with_new_allowances(const Plan *plan, const Host *host, const State *state)
{
    State next = state_copy(state);

    next.changed_usec = plan->changed_usec;
    for (size_t p = 0; p < host->pool_count; p++)
        next.ledgers[p].allowance = allowance_ledger(plan, p);
    return next;
}

static State without_records(const Plan *plan, const Host *host)
{
    State next = { .has_account = true,
                   .changed_usec = plan->changed_usec,
                   .applied_usec = plan->applied_usec };

    for (size_t p = 0; p < host->pool_count; p++) {
        const PoolPlan *planned = &plan->pools[p];
        Ledger *ledger = &next.ledgers[p];
        *ledger = planned->ledger;
        ledger->floor = MIN(ledger->floor, planned->target);
        ledger->ceiling = MAX(ledger->ceiling, planned->target + planned->move_step + planned->doubled);
        ledger->allowance = allowance_ledger(plan, p);
        next.in_use.in[p] = pool_in_use(&host->pools[p]);
    }
    for (Knob knob = 0; knob < KNOB_COUNT; knob++)
        next.knobs[knob] = plan->knobs[knob].history;
    return next;
}

State state_before_writes(const Plan *plan, const Host *host, const State *state)
{
    if (plan->occasion.is_urgent)
        return with_new_allowances(plan, host, state);

    State next = without_records(plan, host);
    FOR_EACH_IN(verdict, plan->verdicts) {
        /* A new allocation is not saved yet. After its writes the keeper plans again with the same requests,
         * and a saved allocation would then be there twice. */
        if (!verdict_is_managed(verdict) || (verdict->request && !verdict->consumer))
            continue;
        Record *record = ADD_TO(next.records);
        *record = verdict->record;
        /* The record is saved as it was, but `mapped` is brought up to date, like the pools' counts of pages
         * in use (`next.in_use`). While those counts match the kernel's, the daemon answers `ask --size` from
         * the saved records and does not examine the servers again. An old `mapped` would make that answer
         * wrong. */
        record->mapped = verdict->mapped;
    }
    return next;
}

State state_after_writes(const Plan *plan, const Host *host, const State *state)
{
    bool is_urgent = plan->occasion.is_urgent;
    State next = is_urgent ? with_new_allowances(plan, host, state) : without_records(plan, host);

    FOR_EACH(ledger, next.ledgers, host->pool_count) {
        /* `least` to `most` is the range of allowances that count as hugekeep's own write; a value outside it
         * is taken for the administrator's. The writes are done, so the range shrinks to one value. The
         * exception is an urgent pass that ends while another pass is still growing the pool: that pass
         * lowers the allowance step by step, and its values must stay within the range. */
        bool is_being_resized = ledger->floor != ledger->ceiling;
        if (!is_being_resized)
            ledger->allowance.least = ledger->allowance.most;
        if (!is_urgent) {
            ledger->allowance.opened = ledger->allowance.most;
            ledger->gained = 0;
        }
    }
    if (is_urgent)
        return next;

    FOR_EACH_IN(verdict, plan->verdicts)
        /* A verdict has no `consumer` if it is an allocation, or a cluster that this look did not find again.
         * Its record is saved only while it has a grant. */
        if (verdict->consumer ? verdict->consumer->is_managed : !pages_are_none(&verdict->grant))
            *ADD_TO(next.records) = grants_record(verdict);
    return next;
}
