/* Findings on clusters whose size is not exact. */
#pragma once

#include "tool/check/context.h"
#include "tool/check/finding.h"

void check_sizing(Findings *findings, const Report *report, const CheckContext *context);
