/* Tells the log what came of a plan. When no one asked for the whole plan, it tells only what is new. */
#pragma once

#include "keeper/notice.h"
#include "plan/plan.h"
#include "report/report.h"

void announce(Notify *notify, const Plan *plan, const Host *host, const Report *report,
              bool is_first_of_boot);
