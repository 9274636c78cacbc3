/* Pages that are asked for by size, for a process that is no known cluster: when they begin and end. */
#pragma once

#include "plan/verdict.h"

#define ALLOCATIONS_A_USER_MAX 32

/* Removes those that have been mapped, have run out, or are given back. One that has been mapped lives on as
 * a neighbour's pages, which go back once they are unused; so each is added to its ledger's `neighbours`.
 * `mapped_since` is what others have mapped since the state was saved. */
void allocations_end(Verdicts *verdicts, const Consumers *consumers, const Host *host, const Intent *intent,
                     Pages mapped_since, Ledger *ledgers);

/* Adds a verdict for the request, unless its pages could serve no one. -EBUSY if its user has too many. */
int allocations_add(Verdicts *verdicts, const Consumers *consumers, const Host *host, const Request *request);
