#include "keeper/keeper.h"

#include "keeper/pass.h"
#include "plan/plan.h"
#include "report/make.h"

/* The most plans that one pass makes. A pass plans again whenever the kernel has not done as planned: for
 * each pool, after a growth that falls short and after each kind of write that is refused. So a pass reaches
 * this limit only if another tool keeps changing the pools. The last plan then writes nothing, and takes the
 * pools as they are. */
#define PLANS_MAX (3 * POOLS_MAX + 2)

/* Three of the four values that plan_make() takes. The fourth is the Intent. */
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

/* Grows the pools without the account's lock. Growth can take many seconds, and an urgent pass must be able
 * to open an allowance meanwhile. In the account, such a pass changes only the allowances and `changed_usec`,
 * the time at which a cluster's file last changed. So once the lock is held again, those are taken over from
 * the saved account. */
static int grow_unlocked(const Keeper *keeper, Writer *writer, const Plan *plan, Intent *intent,
                         Inputs *inputs, Error *error)
{
    Store *store = keeper->store;

    store->unlock(store, LOCK_ACCOUNT);
    execute_growth(writer, plan, &inputs->host, &intent->outcome);
    int r = store->lock(store, LOCK_ACCOUNT, error);
    if (r < 0)
        return r;

    CLEANUP(state_free) State saved = store->load(store, &inputs->host, NULL);
    if (!saved.has_account)
        return 0;
    inputs->state.changed_usec = saved.changed_usec;
    for (size_t p = 0; p < inputs->host.pool_count; p++)
        inputs->state.ledgers[p].allowance = saved.ledgers[p].allowance;
    return 0;
}

/* Carries out one plan. It first saves in the account what it is about to write, in case this process is
 * killed half-way: the next pass would otherwise take the pages that were added for the administrator's.
 * Afterwards `inputs` has the host as it now is, and `intent->outcome` has what the kernel refused or fell
 * short of. */
static int try_plan(const Keeper *keeper, Writer *writer, const Plan *plan, Intent *intent, Inputs *inputs,
                    Error *error)
{
    State intended = state_before_writes(plan, &inputs->host, &inputs->state);
    CLEANUP(state_free) State old = TAKE(inputs->state, intended);

    int r = keeper->store->save_account(keeper->store, &inputs->host, &inputs->state, error);
    if (r == 0 && execute_all_but_growth(writer, plan, &inputs->host, &intent->outcome))
        r = grow_unlocked(keeper, writer, plan, intent, inputs, error);
    if (r < 0)
        return r;

    /* A knob that the kernel would not set must not stay on record as set by hugekeep. */
    for (Knob knob = 0; knob < KNOB_COUNT; knob++)
        if (intent->outcome.knob_refused[knob])
            inputs->state.knobs[knob] = old.knobs[knob];
    return look_again(keeper, intent, inputs, error);
}

/* Under `observe = yes`, the daemon only logs what it would do. This makes the plan that it would carry out
 * without that option, and logs it. Returns a hash of the lines, to be remembered so that the same plan is
 * not logged at every pass. */
static uint64_t log_trial(const Keeper *keeper, const Inputs *inputs, Intent intent)
{
    intent.policy.observe = false;
    CLEANUP(plan_free) Plan plan = plan_make(&inputs->consumers, &inputs->host, &inputs->state, &intent);

    return announce_trial(keeper->notify, &plan, &inputs->host, inputs->state.logged_trial);
}

static int save_result(const Keeper *keeper, const Plan *plan, const Intent *intent, Inputs *inputs,
                       Error *error)
{
    CLEANUP(state_free) State state = state_after_writes(plan, &inputs->host, &inputs->state);
    Error problem;

    if (plan->occasion.only_observes && plan->occasion.serves_needs && keeper->notify)
        state.logged_trial = log_trial(keeper, inputs, *intent);
    int r = keeper->store->save_account(keeper->store, &inputs->host, &state, error);
    if (r < 0 || plan->occasion.is_urgent)
        return r;
    if (keeper->store->save_lasting(keeper->store, &inputs->host, &state, &problem) < 0)
        words_add_format(&inputs->consumers.warnings, "%s; clusters will not be remembered after a reboot",
                         problem.text);
    return 0;
}

static Plan make_plan(const Inputs *inputs, const Intent *intent)
{
    Plan plan = plan_make(&inputs->consumers, &inputs->host, &inputs->state, intent);

    fell_back_note(&plan, &inputs->host);
    return plan;
}

/* Plans and writes, again and again, until a plan has nothing left to write. Then it saves the state, and
 * makes the report. The caller holds the locks. */
static int carry_out(const Keeper *keeper, Intent intent, Inputs *inputs, Report *ret, Error *error)
{
    load_state(keeper, &intent, inputs, &inputs->consumers.problems);
    if (intent.config_usec < inputs->state.applied_usec)
        return error_set(error, -ESTALE, "a newer config has been applied meanwhile; try again");
    /* An urgent pass looks at no cluster, and goes by the account alone. Before the first pass of a boot
     * there is no account, so it cannot tell which allowance would be safe, and does nothing. */
    if (intent.occasion->is_urgent && !inputs->state.has_account)
        return 0;
    int r = look_again(keeper, &intent, inputs, error);
    if (r < 0)
        return r;

    const Host found = inputs->host;
    const bool is_first_of_boot = !inputs->state.has_account;
    intent.limits = limits_read(&found, &intent.policy);
    CLEANUP(writer_free) Writer writer = writer_make(keeper->kernel, &intent, keeper->notify, keeper->stop);
    CLEANUP(plan_free) Plan plan = make_plan(inputs, &intent);

    if (keeper->unlogged && keeper->unlogged->text[0])
        writer.writes = text_copy(TAKE(*keeper->unlogged, (Message){ "" }).text);
    for (int plans = 2; plan_has_writes(&plan); plans++) {
        r = try_plan(keeper, &writer, &plan, &intent, inputs, error);
        if (r < 0)
            return r;
        intent.outcome.is_final = plans == PLANS_MAX;
        plan_free(&plan);
        plan = make_plan(inputs, &intent);
    }
    r = save_result(keeper, &plan, &intent, inputs, error);
    if (r < 0)
        return r;

    *ret = report_make(&inputs->consumers, &inputs->host, &intent, &plan, &found);
    ret->errors = TAKE(writer.errors, (Words){ 0 });
    if (keeper->unlogged && plan.occasion.is_urgent) {
        SET(keeper->unlogged->text, writer.writes);
        free(TAKE(writer.writes, NULL));
    }
    if (keeper->notify)
        announce(&writer, &plan, &found, &inputs->host, &inputs->state, ret, is_first_of_boot);
    return 0;
}

/* Makes one plan and its report, and writes nothing, as for `plan`, `status` and `ask`. It needs no lock,
 * since the stored files are replaced atomically, and a reader never sees half of one. */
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

    intent.limits = limits_read(&inputs->host, &intent.policy);
    CLEANUP(plan_free) Plan plan = plan_make(&inputs->consumers, &inputs->host, &inputs->state, &intent);
    *ret = report_make(&inputs->consumers, &inputs->host, &intent, &plan, NULL);
    return 0;
}

static int carry_out_locked(const Keeper *keeper, Intent intent, Inputs *inputs, Report *ret, Error *error)
{
    Store *store = keeper->store;

    int r = intent.occasion->is_urgent ? 0 : store->lock(store, LOCK_POOLS, error);
    if (r == 0)
        r = store->lock(store, LOCK_ACCOUNT, error);
    if (r == 0)
        r = carry_out(keeper, intent, inputs, ret, error);
    store->unlock(store, LOCK_ACCOUNT);
    store->unlock(store, LOCK_POOLS);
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
    int r = kernel_read_host(keeper->kernel, &inputs.host, error);
    if (r < 0)
        return r;
    if (intent.occasion->is_urgent)
        return carry_out_locked(keeper, intent, &inputs, ret, error);
    for (size_t i = 0; i < intent.request_count; i++) {
        requests[i] = intent.requests[i];
        collect_caller(keeper->kernel, &inputs.host, &requests[i]);
    }
    intent.requests = requests;

    /* The look at the clusters can take seconds, so it comes before the locks are taken. The state is loaded
     * here for the look, which uses the clusters and sizes that earlier passes found. Another writer may save
     * a new state during the look, so it is loaded again for the plan. */
    load_state(keeper, &intent, &inputs, NULL);
    if (intent.occasion->only_withdraws && !state_has_allowance(&inputs.state))
        return 0;
    r = collect_consumers(keeper->sources, &inputs.host, &inputs.state, &intent, &inputs.consumers, error);
    if (r < 0)
        return r;
    if (all_are_refused(&inputs.consumers, &intent)) {
        *ret = report_of_refusals(inputs.consumers.matches, intent.request_count);
        return 0;
    }
    if (!intent.occasion->writes)
        return only_look(keeper, intent, &inputs, ret, error);
    return carry_out_locked(keeper, intent, &inputs, ret, error);
}
