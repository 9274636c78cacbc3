/* For a command that runs the keeper in its own process, and not through the daemon. */
#pragma once

#include "keeper/keeper.h"
#include "tool/cli/options.h"

/* Each of its writes to the kernel goes to the system's log. */
LocalKeeper direct_keeper(const Options *options, const Config *config);

/* That part of its `notify`, for a command that shows notices too. */
void direct_log_write(const Notice *notice);

/* This process. */
Caller direct_caller(void);

/* For commands that must work with a broken config: the last good one, else the defaults. `ret_problem` is
 * empty if the config is good. */
void direct_config_or_last_good(const Options *options, Config *ret, Error *ret_problem);
