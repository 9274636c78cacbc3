/* The writes to the kernel that a Report lists, planned or made. */
#pragma once

#include "plan/plan.h"
#include "report/report.h"

Change change_of(const char *path, const char *from, const char *to);

/* The report must have the plan's pools already. */
void report_add_planned_changes(Report *report, const Host *host, const Plan *plan);

/* `found` is the host before the plan was carried out, and `host` after. */
void report_add_made_changes(Report *report, const Host *found, const Host *host, const Intent *intent);
