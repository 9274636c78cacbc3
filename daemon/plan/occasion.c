#include "plan/occasion.h"

#define WHOLE_PLAN GROW_FREELY, REVIEW_ALL, .may_allow = true, .serves_needs = true, .sets_knobs = true
#define DAEMONS_WORK .may_allow = true, .writes = true, .serves_needs = true, .sets_knobs = true
#define URGENT .may_allow = true, .writes = true, .is_urgent = true

/* clang-format off */
const Occasion
OCCASION_APPLY       = { "apply",          WHOLE_PLAN, .writes = true },
OCCASION_PLAN        = { "plan",           WHOLE_PLAN },
OCCASION_LOOK        = { "look",           WHOLE_PLAN, .is_status = true },
OCCASION_START       = { "start",          WHOLE_PLAN, .writes = true, .is_daemon_start = true },
OCCASION_FOLLOW      = { "noticed change", GROW_GENTLY, REVIEW_ASKED, DAEMONS_WORK },
OCCASION_RESERVE     = { "reserve",        GROW_FREELY, REVIEW_ASKED, DAEMONS_WORK, .reserves = true },
OCCASION_CHANGED     = { "changed file",   GROW_NEVER,  REVIEW_ASKED, URGENT, .notes_change = true },
OCCASION_LOWERED     = { "lowered pool",   GROW_NEVER,  REVIEW_ASKED, URGENT },
OCCASION_STOP        = { "stop",           GROW_GENTLY, REVIEW_ASKED, .writes = true, .only_withdraws = true },
OCCASION_BORROW      = { "borrow",         GROW_FREELY, REVIEW_ASKED, .writes = true, .may_allow = true, .adds_on_top = true },
OCCASION_RELEASE_ONE = { "release",        GROW_NEVER,  REVIEW_ASKED, .writes = true, .may_allow = true, .releases = true },
OCCASION_RELEASE     = { "release",        GROW_NEVER,  REVIEW_ALL,   .writes = true, .sets_knobs = true, .releases = true };
/* clang-format on */
