/* The clusters, reserves and containers of a Report. */
#pragma once

#include "plan/plan.h"
#include "report/report.h"

void report_add_consumers(Report *report, const Consumers *consumers, const Host *host, const Intent *intent,
                          const Plan *plan);
