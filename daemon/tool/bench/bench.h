/* What huge pages buy on this host: reads and a new process's first touch on each kind of page, and the
 * clusters' page tables. */
#pragma once

#include "tool/bench/pages.h"
#include "tool/bench/results.h"

/* -ENOSPC if keep_available leaves no memory. A signal to stop ends the process, once its pages are back. */
int bench_run(const PageSupply *supply, uint64_t largest_bytes, Results *ret, Error *error);
