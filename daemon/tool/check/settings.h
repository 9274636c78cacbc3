/* Findings on the kernel's settings, and on whatever else is set up to write them. */
#pragma once

#include "tool/check/context.h"
#include "tool/check/finding.h"

void check_settings(Findings *findings, const Report *report, const CheckContext *context);
