/* What to remember of a plan. `state` is the one that the plan was made with. */
#pragma once

#include "plan/plan.h"

/* Rule 8: what to save before its writes. It has the old grants, and allows for any part of those writes. */
State state_before_writes(const Plan *plan, const Host *host, const State *state);

/* What to save once nothing is left to write. */
State state_after_writes(const Plan *plan, const Host *host, const State *state);
