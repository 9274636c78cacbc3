/* The Report of `plan`, `apply` or `release`, in the chosen format and with its warnings. */
#pragma once

#include "report/report.h"
#include "tool/cli/options.h"

/* `is_done` if the plan was carried out. Returns the exit code. */
int plan_print(Format format, const Report *report, bool is_done);
