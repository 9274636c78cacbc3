/* What each consumer and each caller is told: whether it fits now, and the one reason why not. `status`,
 * `check`, `ask` and Reserve all get their answer here. */
#pragma once

#include "plan/verdict.h"

/* Fills in the verdicts' last part, and the replies that are not refused. */
void answers_fill(Verdicts *verdicts, Reply *replies, const Consumers *consumers,
                  const Conditions *conditions);
