/* Rule 7: pages that a cluster no longer needs go back after `return_after`. The wait is for the change that
 * is undone, and the directory that is moved aside for a moment: pages that have gone back may not be had
 * again on a fragmented host. */
#pragma once

#include "plan/verdict.h"

/* Notes what it does not need, and takes that off its grant once the wait is over. Returns when that will be;
 * 0 if it waits for nothing. */
uint64_t idle_return(Verdict *verdict, const Consumers *consumers, const Host *host, const Policy *policy);
