/* Which pages a server's shared memory and code are on, from /proc/PID/smaps. For its owner. */
#pragma once

#include "plan/consumer.h"

typedef struct {
    uint64_t start, end;
} AddressRange;

/* Fills in the usage of the postmaster usage->pid, whose code is at `code`. */
void mappings_read(Usage *usage, AddressRange code);
