/* The root process of `serve`: its start, reload and stop. Its loop only schedules. Each piece of work is a
 * short-lived child, so the loop stays small, and answers its watchdog while the kernel takes seconds. */
#pragma once

#include "base/error.h"
#include "keeper/places.h"

typedef struct {
    const char *config_file; /* or NULL */
    Places places;
    bool daemonize;
} DaemonOptions;

/* Returns when told to stop. -EINVAL if the config is broken and there never was a good one. */
int daemon_run(const DaemonOptions *options, Error *error);
