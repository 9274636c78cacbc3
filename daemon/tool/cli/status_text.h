/* A status, for people. */
#pragma once

#include "report/report.h"

void status_print_text(const Report *report);
