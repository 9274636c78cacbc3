/* Findings on the units that start servers. */
#pragma once

#include "check/context.h"
#include "check/finding.h"

void check_units(Findings *findings, const Report *report, const CheckContext *context);
