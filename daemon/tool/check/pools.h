/* Findings on the pools as a whole, and on the reserves. */
#pragma once

#include "tool/check/context.h"
#include "tool/check/finding.h"

void check_pools(Findings *findings, const Report *report, const CheckContext *context);
