/* What each consumer and each caller is told: whether it fits now, and the one reason why not. `status`,
 * `check`, `ask` and Reserve all get their answer here. */
#pragma once

#include "plan/limits.h"
#include "plan/verdict.h"

/* Fills in the verdicts' last part, and the replies that are not refused. `ledgers` are the remembered ones.
 */
void answers_fill(Verdicts *verdicts, const Demand *demands, Reply *replies, const Consumers *consumers,
                  const Conditions *conditions, const Ledger *ledgers, const Intent *intent);
