/* Who gets pages: each demand is admitted whole or not at all, in order, until a limit is in the way. */
#pragma once

#include "plan/limits.h"

/* Fills in each demand's `held`, `shortfall` and `room_bytes`, and returns what the pools are to be set to.
 */
Pages admit_demands(const Conditions *conditions, Demand *demands, size_t count);

/* Puts one more demand on top of the pool as it was found, so that it shares no page with anything. */
void admit_on_top(const Conditions *conditions, Demand *demand, Pages *targets);
