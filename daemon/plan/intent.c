#include "plan/intent.h"

static const Mandate WHOLE_PLAN = { GROW_FREELY, .serves_needs = true, .reviews_all = true,
                                    .sets_knobs = true };
static const Mandate GENTLE = { GROW_GENTLY, .serves_needs = true, .sets_knobs = true };

static Mandate unattended(const Intent *intent)
{
    if (!intent->policy.follow)
        return (Mandate){ GROW_NEVER, .serves_needs = true };
    if (intent->backing_off)
        return (Mandate){ GROW_SURPLUS, .serves_needs = true };
    return GENTLE;
}

static Mandate by_occasion(const Intent *intent, bool any_has_started)
{
    /* A boot lasts until the first server has started. */
    Mandate whole = WHOLE_PLAN;
    whole.is_boot = !any_has_started;

    switch (intent->occasion) {
    case OCCASION_PLAN:
    case OCCASION_LOOK:
    case OCCASION_APPLY:
        return whole;
    case OCCASION_START:
        return whole.is_boot ? whole : GENTLE;
    case OCCASION_FOLLOW:
        return unattended(intent);
    case OCCASION_RESERVE:
        return (Mandate){ GROW_FREELY, .serves_needs = true, .sets_knobs = true };
    case OCCASION_RELEASE:
        return (Mandate){ GROW_NEVER, .sets_knobs = intent->request_count == 0 };
    case OCCASION_STOP:
    case OCCASION_BORROW:
    case OCCASION_RETURN:
    case OCCASION_CHANGED:
    case OCCASION_LOWERED:
        break;
    }
    return (Mandate){ .growth = GROW_NEVER };
}

static Mandate with_allowance_right(Mandate mandate, const Intent *intent)
{
    const Policy *policy = &intent->policy;

    if (policy->on_demand == ON_DEMAND_NEVER || !policy->follow)
        mandate.allowance = ALLOWANCE_WITHDRAW;
    else if (intent->occasion == OCCASION_STOP)
        mandate.allowance = ALLOWANCE_CLOSE;
    else if (intent->is_daemon)
        mandate.allowance = ALLOWANCE_OPEN;
    else
        mandate.allowance = intent->daemon_runs ? ALLOWANCE_KEEP : ALLOWANCE_WITHDRAW;
    return mandate;
}

Mandate intent_unattended_mandate(const Intent *intent)
{
    return with_allowance_right(unattended(intent), intent);
}

Mandate intent_mandate(const Intent *intent, const State *state, bool any_has_started)
{
    Mandate mandate =
        with_allowance_right(by_occasion(intent, any_has_started || state_any_has_run(state)), intent);

    /* Rule 3: without the allowance, a server could not get back the pages that it has made on demand. */
    bool ends_allowance = mandate.allowance == ALLOWANCE_WITHDRAW || mandate.allowance == ALLOWANCE_CLOSE;
    if (mandate.growth == GROW_NEVER && ends_allowance && state_has_allowance(state))
        mandate.growth = GROW_SURPLUS;
    return mandate;
}

bool occasion_is_sign(Occasion occasion)
{
    return occasion == OCCASION_CHANGED || occasion == OCCASION_LOWERED;
}

bool occasion_writes(Occasion occasion)
{
    return occasion != OCCASION_PLAN && occasion != OCCASION_LOOK;
}

const char *occasion_name(Occasion occasion)
{
    static const char *const names[] = {
        [OCCASION_PLAN] = "plan",
        [OCCASION_LOOK] = "look",
        [OCCASION_APPLY] = "apply",
        [OCCASION_START] = "start",
        [OCCASION_FOLLOW] = "noticed change",
        [OCCASION_RESERVE] = "reserve",
        [OCCASION_BORROW] = "borrow",
        [OCCASION_RETURN] = "return",
        [OCCASION_RELEASE] = "release",
        [OCCASION_CHANGED] = "changed file",
        [OCCASION_LOWERED] = "lowered pool",
        [OCCASION_STOP] = "stop",
    };
    return names[occasion];
}
