/* Findings on clusters whose size is not exact. */
#pragma once

#include "check/context.h"
#include "check/finding.h"

void check_sizing(Findings *findings, const Report *report, const CheckContext *context);
