/* How a command gets its Report: from the daemon, or by running the keeper itself. */
#pragma once

#include "keeper/keeper.h"
#include "tool/check/check.h"
#include "tool/cli/cli.h"

/* For a command that runs the keeper in its own process. Each of its writes to the kernel goes to the
 * system's log. */
LocalKeeper direct_keeper(const Options *options, const Config *config);

/* That part of its `notify`, for a command that shows notices too. */
void direct_log_write(const Notice *notice);

/* This process. */
Caller direct_caller(void);

/* For commands that must work with a broken config: the last good one, else the defaults. `ret_problem` is
 * empty if the config is good. */
void direct_config_or_last_good(const Options *options, Config *ret, Error *ret_problem);

/* The host's status: from the daemon; without one, or if it does not answer, as far as this process can see.
 * It tells of a broken config also where the daemon has not read that yet. `ret` needs report_free() whatever
 * the result. */
int fetch_status(const Options *options, Report *ret, Error *error);

/* The cluster of that name, data directory or unit, or of that instance of Debian's unit ("15-main"); or
 * NULL. */
const ClusterReport *find_by_any_name(const Report *report, const char *name);

/* With --cluster, takes all other clusters out of a status. -ESRCH if there is none of that name. */
int keep_named_cluster(const Options *options, Report *report, Error *error);

/* Both of those, with the findings. These also cover what the daemon cannot know: what else is set up to
 * write the kernel's settings. */
int fetch_findings(const Options *options, Report *ret, Findings *ret_findings, Error *error);
