/* A status and its findings, in Prometheus's text format. What is not known has no sample. */
#pragma once

#include "tool/check/finding.h"

void status_print_prometheus(const Report *report, const Findings *findings);
