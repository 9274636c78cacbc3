/* The answers of a Report, one to each request. */
#pragma once

#include "plan/plan.h"
#include "report/report.h"

void report_add_answers(Report *report, const Host *host, const Intent *intent, const Plan *plan);

/* Only the answers, for requests that were all refused. */
Report report_of_refusals(const Match *matches, size_t count);

Answer answer_for_size(const Host *host, const Request *request, Fit fit);
