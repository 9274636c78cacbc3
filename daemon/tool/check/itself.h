/* Findings on hugekeep itself: its config, its daemon, and the places that it could not look at. */
#pragma once

#include "tool/check/context.h"
#include "tool/check/finding.h"

void check_itself(Findings *findings, const Report *report, const CheckContext *context);
