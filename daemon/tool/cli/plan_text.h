/* A plan, for people. */
#pragma once

#include "report/report.h"

/* `is_done` if it was carried out. */
void plan_print_text(const Report *report, bool is_done);
