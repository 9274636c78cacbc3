/* A plan as the static settings that would do the same. */
#pragma once

#include "report/report.h"

void plan_print_cmdline(const Report *report);
void plan_print_sysctl(const Report *report);
