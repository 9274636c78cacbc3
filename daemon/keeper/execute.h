/* Carries a plan out, and reads back what the kernel gave. The only writer of the pools and the settings. */
#pragma once

#include "keeper/writer.h"
#include "plan/plan.h"

/* `host` is the one that the plan was made for. Returns `so_far`, with what this plan's writes came to. */
Outcome execute(Writer *writer, const Plan *plan, const Host *host, Outcome so_far);
