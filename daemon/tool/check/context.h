/* What the findings need to know beyond the Report. The command gathers it, so that check/ reads nothing. */
#pragma once

#include "report/report.h"
#include "tool/check/presets.h"

typedef struct {
    const char *config_file; /* the one that remedies name */
    Presets presets;
    bool switched_off; /* hugekeep=off is on the kernel command line */
    bool is_root;      /* the caller */
} CheckContext;

/* The report is only what an unprivileged caller could see by itself. What it was kept from is then no fault
 * of the host's. */
static inline bool check_is_unprivileged(const Report *report, const CheckContext *context)
{
    return !report->daemon && !context->is_root;
}
