/* Record locks in the runtime directory; a child never inherits them. Close the descriptor to unlock. */
#pragma once

#include "base/error.h"

/* Serialises every writer. Returns the descriptor, or -ETIMEDOUT at the deadline. */
int lock_writers(const char *runtime_directory, uint64_t deadline_usec, Error *error);

/* Held by the daemon for as long as it runs. Returns the descriptor, or -EBUSY. */
int lock_daemon(const char *runtime_directory, Error *error);

/* The process that holds it, or 0. Not for the daemon itself, which would lose the lock. */
pid_t daemon_pid(const char *runtime_directory);
