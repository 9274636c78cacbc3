/* A plan as the `resources` of each cluster's container. The pod runs elsewhere, so this machine's memory
 * and pools have no say. */
#pragma once

#include "report/report.h"

/* Returns the exit code. */
int plan_print_kubernetes(const Report *report);
