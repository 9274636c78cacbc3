/* The host's status, for `status`, `check` and `bench`. `ret` needs report_free() whatever the result. */
#pragma once

#include "tool/check/finding.h"
#include "tool/cli/options.h"

/* From the daemon; without one, or if it does not answer, as far as this process can see. */
int fetch_status(const Options *options, Report *ret, Error *error);

/* The same with its findings, which also cover what the daemon cannot know: a broken config that it has not
 * read yet, and what else is set up to write the kernel's settings. */
int fetch_findings(const Options *options, Report *ret, Findings *ret_findings, Error *error);
