/* The system's log: the journal, with fields, where there is one. */
#pragma once

#include <syslog.h>

#include "base/base.h"
#include "keeper/notice.h"

/* For the daemon, which logs to the journal where stderr is the journal, and else to stderr. With
 * `also_syslog` for one whose stderr is about to go. */
void log_open(bool also_syslog);
void log_line(int level, const char *format, ...) PRINTF(2, 3);
void log_notice(const Notice *notice);

/* For a command, whose stderr is its user's: to the journal, else to syslog. Needs no log_open(). */
void log_to_system(const Notice *notice);
