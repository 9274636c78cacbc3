/* What a job does, in its child: one run of the keeper, and the replies to its calls. */
#pragma once

#include "keeper/local.h"
#include "service/root/jobs.h"

/* Fills `result_fd` (result.h), and fails only if it cannot. Sets the keeper's `notify` and `stop` itself. */
int work_run(LocalKeeper keeper, const Job *job, bool backing_off, int result_fd);
