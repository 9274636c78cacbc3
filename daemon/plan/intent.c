#include "plan/intent.h"

static const Mandate WHOLE_PLAN = { GROW_FREELY, .serves_needs = true, .reviews_all = true,
                                    .sets_knobs = true };
static const Mandate GENTLE = { GROW_GENTLY, .serves_needs = true, .sets_knobs = true };

Mandate intent_unattended_mandate(const Intent *intent)
{
    if (!intent->policy.follow)
        return (Mandate){ GROW_NEVER, .serves_needs = true };
    if (intent->backing_off)
        return (Mandate){ GROW_SURPLUS, .serves_needs = true };
    return GENTLE;
}

Mandate intent_mandate(const Intent *intent, bool any_has_started)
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
        return intent_unattended_mandate(intent);
    case OCCASION_RESERVE:
        return (Mandate){ GROW_FREELY, .serves_needs = true, .sets_knobs = true };
    case OCCASION_RELEASE:
        return (Mandate){ GROW_NEVER, .sets_knobs = intent->request_count == 0 };
    case OCCASION_BORROW:
    case OCCASION_RETURN:
        break;
    }
    return (Mandate){ .growth = GROW_NEVER };
}

bool occasion_writes(Occasion occasion)
{
    return occasion != OCCASION_PLAN && occasion != OCCASION_LOOK;
}

const char *occasion_name(Occasion occasion)
{
    static const char *const names[] = {
        [OCCASION_PLAN] = "plan",     [OCCASION_LOOK] = "look",     [OCCASION_APPLY] = "apply",
        [OCCASION_START] = "start",   [OCCASION_FOLLOW] = "follow", [OCCASION_RESERVE] = "reserve",
        [OCCASION_BORROW] = "borrow", [OCCASION_RETURN] = "return", [OCCASION_RELEASE] = "release",
    };
    return names[occasion];
}
