/* Times passes over a working set. Each cache line names the next, so reads cannot overlap. */
#pragma once

#include "tool/bench/results.h"

/* Fills in the timings, or `missing`. A cgroup's hidden limit can kill the caller. */
void reads_measure(Column *column, size_t set_count);
