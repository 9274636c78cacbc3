/* What is remembered of each consumer's share. Its grant is the pages that it holds in this boot. Its promise
 * is the need with which it was last served, and outlasts a reboot, so that the next boot knows who has
 * changed: rule 12. */
#pragma once

#include "plan/verdict.h"

/* Fills in the verdicts' `grant` and `promised`, from their shares. */
void grants_update(Verdicts *verdicts, const Occasion *occasion);

/* A cluster that has mapped more than its promise in the pool of `victim`, which has not changed; or NULL.
 * The kernel keeps no one from a neighbour's free pages. */
const Verdict *grants_find_taker(const Verdicts *verdicts, const Verdict *victim);

/* The record to save once the plan is carried out. */
Record grants_record(const Verdict *verdict);
