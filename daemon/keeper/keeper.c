#include "keeper/keeper.h"

#include "keeper/announce.h"
#include "keeper/collect.h"
#include "keeper/execute.h"
#include "plan/imagine.h"
#include "report/answers.h"
#include "report/make.h"

/* Each plan but the first only answers a short growth, a move or a race, and each pool can have few of those.
 */
#define PLANS_MAX (3 * POOLS_MAX + 2)

/* The planner's inputs, but for the intent. */
typedef struct {
    Consumers consumers;
    Host host;
    State state;
} Inputs;

static void inputs_free(Inputs *inputs)
{
    consumers_free(&inputs->consumers);
    state_free(&inputs->state);
}

static int look_again(const Keeper *keeper, const Intent *intent, Inputs *inputs, Error *error)
{
    return collect_again(keeper->kernel, keeper->sources, &inputs->state, intent, &inputs->host,
                         &inputs->consumers, error);
}

static void load_state(const Keeper *keeper, const Intent *intent, Inputs *inputs, Reasons *problems)
{
    state_free(&inputs->state);
    if (!intent->alone)
        inputs->state = keeper->store->load(keeper->store, &inputs->host, problems);
}

/* Saves the intent, writes, and looks at what came of it, which is then in the inputs and in `intent`. */
static int try_plan(const Keeper *keeper, Writer *writer, const Plan *plan, Intent *intent, Inputs *inputs,
                    Error *error)
{
    CLEANUP(state_free) State intended = plan_intended_state(plan, &inputs->host);

    int r = keeper->store->save_account(keeper->store, &inputs->host, &intended, error);
    if (r < 0)
        return r;
    intent->outcome = execute(writer, plan, &inputs->host, intent->outcome);

    for (Knob knob = 0; knob < KNOB_COUNT; knob++)
        if (intent->outcome.knob_refused[knob])
            intended.knobs[knob] = inputs->state.knobs[knob];
    state_free(&inputs->state);
    inputs->state = TAKE(intended, (State){ 0 });
    return look_again(keeper, intent, inputs, error);
}

static int save_result(const Keeper *keeper, const Plan *plan, Inputs *inputs, Error *error)
{
    CLEANUP(state_free) State state = plan_final_state(plan, &inputs->host);
    Error problem;

    int r = keeper->store->save_account(keeper->store, &inputs->host, &state, error);
    if (r == 0 && keeper->store->save_lasting(keeper->store, &inputs->host, &state, &problem) < 0)
        words_add_format(&inputs->consumers.warnings, "%s; clusters will not be remembered after a reboot",
                         problem.text);
    return r;
}

/* Plans and executes until a plan has nothing left to write. The caller holds the lock. */
static int carry_out(const Keeper *keeper, Intent intent, Inputs *inputs, Report *ret, Error *error)
{
    load_state(keeper, &intent, inputs, &inputs->consumers.problems);
    int r = look_again(keeper, &intent, inputs, error);
    if (r < 0)
        return r;

    const Host found = inputs->host;
    const bool is_first_of_boot = !inputs->state.has_account;
    CLEANUP(writer_free) Writer writer = writer_make(keeper->kernel, &intent, keeper->notify, keeper->stop);
    CLEANUP(plan_free) Plan plan = plan_make(&inputs->consumers, &inputs->host, &inputs->state, &intent);

    for (int plans = 1; plan_has_writes(&plan) && plans < PLANS_MAX; plans++) {
        r = try_plan(keeper, &writer, &plan, &intent, inputs, error);
        if (r < 0)
            return r;
        plan_free(&plan);
        plan = plan_make(&inputs->consumers, &inputs->host, &inputs->state, &intent);
    }
    r = save_result(keeper, &plan, inputs, error);
    if (r < 0)
        return r;

    *ret = report_make(&inputs->consumers, &inputs->host, &intent, &plan, &found);
    ret->errors = TAKE(writer.errors, (Words){ 0 });
    if (keeper->notify)
        announce(keeper->notify, &plan, &inputs->host, ret, is_first_of_boot);
    return 0;
}

/* Needs no lock, since the state files are replaced whole. */
static int only_look(const Keeper *keeper, Intent intent, Inputs *inputs, Report *ret, Error *error)
{
    load_state(keeper, &intent, inputs, &inputs->consumers.problems);
    int r = look_again(keeper, &intent, inputs, error);
    if (r < 0)
        return r;
    if (!intent.alone)
        imagine_restarts(&inputs->consumers, &inputs->host);
    if (intent.memory_bytes)
        inputs->host = host_unused(&inputs->host, intent.memory_bytes);

    CLEANUP(plan_free) Plan plan = plan_make(&inputs->consumers, &inputs->host, &inputs->state, &intent);
    *ret = report_make(&inputs->consumers, &inputs->host, &intent, &plan, NULL);
    return 0;
}

/* The rest of the account stays as it is, for the look that follows. The caller holds the lock. */
static int answer_sign(const Keeper *keeper, Intent intent, Inputs *inputs, Report *ret, Error *error)
{
    Host *host = &inputs->host;
    State *state = &inputs->state;

    int r = kernel_read_host(keeper->kernel, host, error);
    if (r < 0)
        return r;
    load_state(keeper, &intent, inputs, NULL);
    CLEANUP(plan_free) Plan plan = plan_for_sign(host, state, &intent);
    ret->pending = plan.is_provisional;
    if (!plan.is_provisional || !state->has_account || plan.mandate.allowance != ALLOWANCE_OPEN)
        return 0;

    state->changed_usec = plan.changed_usec;
    for (size_t p = 0; p < host->pool_count; p++)
        state->ledgers[p].allowance = allowance_intended(&plan.allowances.of[p]);
    r = keeper->store->save_account(keeper->store, host, state, error);
    if (r < 0)
        return r;

    CLEANUP(writer_free) Writer writer = writer_make(keeper->kernel, &intent, keeper->notify, keeper->stop);
    Outcome outcome = execute(&writer, &plan, host, intent.outcome);
    /* One pool's refusal leaves the others unwritten, so what counts is read back. */
    r = kernel_read_host(keeper->kernel, host, error);
    if (r < 0)
        return r;
    for (size_t p = 0; p < host->pool_count; p++) {
        AllowanceLedger *ledger = &state->ledgers[p].allowance;
        ledger->is_refused |= outcome.pools[p].allowance_refused;
        ledger->least = ledger->most = MIN(ledger->most, size_sub(host->pools[p].overcommit, ledger->theirs));
    }
    return keeper->store->save_account(keeper->store, host, state, error);
}

typedef int Step(const Keeper *keeper, Intent intent, Inputs *inputs, Report *ret, Error *error);

static int under_lock(Step *step, const Keeper *keeper, Intent intent, Inputs *inputs, Report *ret,
                      Error *error)
{
    int r = keeper->store->lock(keeper->store, error);
    if (r < 0)
        return r;
    r = step(keeper, intent, inputs, ret, error);
    keeper->store->unlock(keeper->store);
    return r;
}

static bool all_are_refused(const Consumers *consumers, const Intent *intent)
{
    FOR_EACH(match, consumers->matches, intent->request_count)
        if (match->code == 0)
            return false;
    return intent->request_count > 0;
}

int keeper_run(const Keeper *keeper, Intent intent, Report *ret, Error *error)
{
    CLEANUP(inputs_free) Inputs inputs = { 0 };
    AUTO_FREE Request *requests = must(calloc(intent.request_count + 1, sizeof *requests));

    *ret = (Report){ 0 };
    if (occasion_is_sign(intent.occasion))
        return under_lock(answer_sign, keeper, intent, &inputs, ret, error);

    int r = kernel_read_host(keeper->kernel, &inputs.host, error);
    if (r < 0)
        return r;
    for (size_t i = 0; i < intent.request_count; i++) {
        requests[i] = intent.requests[i];
        collect_caller(keeper->kernel, &inputs.host, &requests[i]);
    }
    intent.requests = requests;

    /* This can take seconds, so it comes before the lock. Another writer may save meanwhile, so the state is
     * loaded again after it, also for a look. */
    load_state(keeper, &intent, &inputs, NULL);
    if (intent.occasion == OCCASION_STOP && !state_has_allowance(&inputs.state))
        return 0;
    r = collect_consumers(keeper->sources, &inputs.host, &inputs.state, &intent, &inputs.consumers, error);
    if (r < 0)
        return r;
    if (all_are_refused(&inputs.consumers, &intent)) {
        *ret = report_of_refusals(inputs.consumers.matches, intent.request_count);
        return 0;
    }
    if (!occasion_writes(intent.occasion))
        return only_look(keeper, intent, &inputs, ret, error);
    return under_lock(carry_out, keeper, intent, &inputs, ret, error);
}
