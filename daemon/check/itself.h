/* Findings on hugekeep itself: its config, its daemon, and the places that it could not look at. */
#pragma once

#include "check/context.h"
#include "check/finding.h"

void check_itself(Findings *findings, const Report *report, const CheckContext *context);
