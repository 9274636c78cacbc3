/* Joins what the sources see with what is remembered, and chooses the size to plan with: rule 6. */
#pragma once

#include "plan/verdict.h"

/* A verdict for each consumer, in their order, and then one for each record that is no consumer's. */
Verdicts recall_consumers(const Consumers *consumers, const Host *host, const State *state,
                          const Intent *intent);
