/* The parts of report_make(), whose arguments they take. Only report/ includes this. */
#pragma once

#include "plan/plan.h"
#include "report/report.h"

void report_add_consumers(Report *report, const Consumers *consumers, const Host *host, const Intent *intent,
                          const Plan *plan);
void report_add_answers(Report *report, const Host *host, const Intent *intent, const Plan *plan);

/* What a person should know of a plan, though it keeps nothing from being served. */
Words warnings_make(const Consumers *consumers, const Host *host, const Intent *intent, const Plan *plan,
                    const Host *found);

Change change_of(const char *path, const char *from, const char *to);

/* The report must have the plan's pools already. */
void report_add_planned_changes(Report *report, const Host *host, const Plan *plan);

/* `found` is the host before the plan was carried out, and `host` after. */
void report_add_made_changes(Report *report, const Host *found, const Host *host, const Intent *intent);
