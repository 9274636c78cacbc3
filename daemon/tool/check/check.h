/* What is wrong with a host, judged from its status. No I/O. */
#pragma once

#include "tool/check/context.h"
#include "tool/check/finding.h"

/* The findings point into the report. */
Findings check_report(const Report *report, const CheckContext *context);
