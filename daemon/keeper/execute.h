/* Carries a plan out, and reads back what the kernel gave. The only writer of the pools and the settings. */
#pragma once

#include "keeper/writer.h"
#include "plan/plan.h"

/* A plan is carried out in two parts, since only growth can take long. `host` is the one that the plan was
 * made for, and `outcome` gathers what the writes come to. */

/* Everything but growth. Returns whether a pool is to grow now. */
bool execute_all_but_growth(Writer *writer, const Plan *plan, const Host *host, Outcome *outcome);

void execute_growth(Writer *writer, const Plan *plan, const Host *host, Outcome *outcome);
