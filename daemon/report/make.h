/* A Report from a plan and what it was made of. It copies and counts, and decides nothing. */
#pragma once

#include "plan/plan.h"
#include "report/report.h"

/* `found` is the host before the plan was carried out, and `host` after; NULL if it was not carried out. */
Report report_make(const Consumers *consumers, const Host *host, const Intent *intent, const Plan *plan,
                   const Host *found);

/* Only the answers, for requests that were all refused. */
Report report_of_refusals(const Match *matches, size_t count);

Answer answer_for_size(const Host *host, const Request *request, Fit fit);
