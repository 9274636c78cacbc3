/* What is wrong with a host, judged from its status. docs/troubleshooting.md has each finding. */
#pragma once

#include "cli/cli.h"

/* The exit codes of a monitoring plugin. */
typedef enum {
    SEVERITY_OK,
    SEVERITY_WARNING,
    SEVERITY_CRITICAL,
    SEVERITY_UNKNOWN
} Severity;

extern const char *const SEVERITY_NAMES[];

/* Objects of id, severity, cluster (or null), message and remedy; the worst first. */
json_t *findings_of(const Options *options, const json_t *status, Severity *ret_worst);
