/* Who is to be served and with how many pages (rule 1), and what becomes of each last grant (rules 3 and 7).
 */
#pragma once

#include "plan/demand.h"
#include "plan/verdict.h"

/* Fills in the verdict's second part. */
void needs_assess(Verdict *verdict, const Consumers *consumers, const Host *host);

Demand needs_demand(const Verdict *verdict, const Consumers *consumers, const Host *host,
                    const Intent *intent, Mandate mandate);

/* Why nothing can be had on pages of that size. */
Reason needs_no_such_pool(const Host *host, uint64_t page_bytes, ConsumerKind kind);
