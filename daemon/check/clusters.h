/* Findings on a cluster and the pool: its running server, and its next start. */
#pragma once

#include "check/context.h"
#include "check/finding.h"

void check_clusters(Findings *findings, const Report *report, const CheckContext *context);
