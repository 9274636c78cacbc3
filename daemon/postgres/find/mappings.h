/* Which pages a server's shared memory and code are on, from /proc/PID/smaps. For its owner. */
#pragma once

#include "plan/consumer.h"

/* Fills in the usage of the postmaster usage->pid. */
void mappings_read(Usage *usage);
