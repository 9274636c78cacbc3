/* The daemon's log: the journal with fields where stderr is the journal, else stderr or syslog. */
#pragma once

#include <syslog.h>

#include "keeper/keeper.h"

/* With `also_syslog`, for a daemon whose stderr is about to go. */
void log_open(bool also_syslog);
void log_line(int level, const char *format, ...) PRINTF(2, 3);
void log_notice(const Notice *notice);
