/* Pages on demand. The kernel makes huge pages during a server's own mmap(), up to nr_overcommit_hugepages.
 * The allowance is what the daemon adds to that number, for the starts that do not ask. */
#pragma once

#include "plan/limits.h"
#include "plan/verdict.h"

typedef struct {
    uint64_t found, pages; /* now, and once the plan is carried out */
    uint64_t reach;        /* while the pool grows, its size and the allowance together stay within this */
    bool was_open;         /* at the last plan, even if the administrator has overwritten it since */
    AllowanceLedger ledger;
} Allowance;

typedef struct {
    Allowance of[POOLS_MAX];
    pid_t exposed; /* a server that an allowance would expose to SIGBUS, so that there is none; or 0 */
} Allowances;

/* For demands that have been admitted, and the pools' `targets` for them. `has_unseen_change`: the clusters'
 * files have changed since they were looked at. */
Allowances allowances_plan(const Conditions *conditions, const Consumers *consumers, const Verdicts *verdicts,
                           const Demand *demands, const Pages *targets, bool has_unseen_change);

/* The same before any cluster is looked at, for a changed file and for pools that have lost pages. */
Allowances allowances_for_change(const Conditions *conditions);
Allowances allowances_for_loss(const Conditions *conditions, const Pages *lost);

/* Rule 8: what to save before it is written. */
AllowanceLedger allowance_intended(const Allowance *allowance);

/* Whether something may start it without asking. */
bool allowance_is_for(const Verdict *verdict);
