/* Tells whoever started the daemon that the pool is there: systemd, or the caller of --daemonize. */
#pragma once

#include <systemd/sd-event.h>

#include "base/error.h"

typedef struct {
    bool is_ready;
    int pipe_fd; /* to the process that waits for --daemonize, or -1 */
    uint64_t since_usec;
} Readiness;

/* Returns 0 in the daemon, and in the caller 1 once the daemon is ready. */
int ready_daemonize(Readiness *readiness, Error *error);

/* A start that takes long is still a start, so this asks for more time; but after 90 s it lets the boot go
 * on. */
int ready_watch_start(Readiness *readiness, sd_event *event);

/* After the start, and after each reload. */
void ready_announce(Readiness *readiness);
