/* Findings on the pools as a whole, and on the reserves. */
#pragma once

#include "check/context.h"
#include "check/finding.h"

void check_pools(Findings *findings, const Report *report, const CheckContext *context);
