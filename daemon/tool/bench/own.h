/* What the kernel has counted for the measuring process. */
#pragma once

#include <stdint.h>

/* CPU time, so that waiting behind other processes does not count. */
double own_cpu_nsec(void);

uint64_t own_page_faults(void);

/* A field of smaps_rollup. */
uint64_t own_bytes(const char *field);
