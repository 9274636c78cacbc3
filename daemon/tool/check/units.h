/* Findings on the units that start servers. */
#pragma once

#include "tool/check/context.h"
#include "tool/check/finding.h"

void check_units(Findings *findings, const Report *report, const CheckContext *context);
