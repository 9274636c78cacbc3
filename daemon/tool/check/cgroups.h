/* Findings on hugetlb limits. The kernel enforces most of them only when a page is touched, with SIGBUS. */
#pragma once

#include "tool/check/finding.h"

void check_cgroups(Findings *findings, const Report *report);
