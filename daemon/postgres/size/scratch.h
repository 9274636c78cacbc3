/* The directory that a probe runs in, in place of the real data directory. */
#pragma once

#include "base/error.h"

/* Starts zeroed. */
typedef struct {
    char path[PATH_BYTES];
    int lock_fd; /* tells it from one whose probe was killed */
} Scratch;

/* In $TMPDIR, /tmp or /dev/shm. First removes this user's that killed probes have left there. */
int scratch_make(Scratch *scratch, Error *error);
void scratch_remove(Scratch *scratch);
