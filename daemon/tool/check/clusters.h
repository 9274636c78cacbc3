/* Findings on a cluster and the pool: its running server, and its next start. */
#pragma once

#include "tool/check/context.h"
#include "tool/check/finding.h"

void check_clusters(Findings *findings, const Report *report, const CheckContext *context);
