/* Pages that are asked for by size, for a process that is no known cluster: when they begin and end. */
#pragma once

#include "plan/verdict.h"

#define ALLOCATIONS_A_USER_MAX 32

/* Removes those that have been mapped, have run out, or are given back. One that has been mapped lives on
 * among the pages of others, which go back once they are unused; so each is added to its pool's `use`.
 * `ledgers` are the remembered ones. */
void allocations_end(Verdicts *verdicts, const Consumers *consumers, const Host *host, const Intent *intent,
                     const Ledger *ledgers, OthersUse *use);

/* Adds a verdict for the request, unless its pages could serve no one. -EBUSY if its user has too many. */
int allocations_add(Verdicts *verdicts, const Consumers *consumers, const Host *host, const Request *request);
