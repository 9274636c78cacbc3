/* Sizes the clusters side by side. A request waits only for its own cluster, so the others keep their sizes.
 */
#pragma once

#include "plan/intent.h"
#include "plan/source_options.h"
#include "postgres/find/find.h"

/* `consumers` and `pairings` follow the survey's clusters. A match whose cluster is too slow for a batch gets
 * -EAGAIN. */
void sizing_run(const Survey *survey, const Intent *intent, const WhatIf *what_if, const Pairing *pairings,
                Consumer *consumers, Match *matches);
