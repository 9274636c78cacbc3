/* The runtime directory. */
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include "base/error.h"

/* Record locks in the runtime directory; a child never inherits them. Close the descriptor to unlock. */

#define POOLS_LOCK "lock"
#define ACCOUNT_LOCK "account.lock"

/* One of those two. Returns the descriptor, or -ETIMEDOUT at the deadline. */
int lock_take(const char *runtime_directory, const char *name, uint64_t deadline_usec, Error *error);

/* The process that holds the first, or 0. Not for that process itself, which would lose the lock. */
pid_t lock_writer_pid(const char *runtime_directory);

/* Held by the daemon for as long as it runs. Returns the descriptor, or -EBUSY, also where the daemon's
 * directory was deleted. */
int lock_daemon(const char *runtime_directory, Error *error);

/* Whether that descriptor is still the file in the directory. */
bool lock_daemon_is_in_place(const char *runtime_directory, int lock_fd);

/* For the daemon, after lock_daemon(): a mark on the directory above, which outlives the runtime directory.
 * Returns the descriptor that holds it, or -1. */
int lock_daemon_parent(const char *runtime_directory);

/* The running daemon, or 0. Not for the daemon itself, which would lose its locks. */
pid_t daemon_pid(const char *runtime_directory);

/* A second copy of this boot's account, in the daemon's memory. Without the account, an open allowance would
 * count as the administrator's own value and stay for good. So every writer keeps the copy up to date, and
 * goes by it where the file has been deleted or emptied. */

/* For the daemon, which keeps the descriptor open. Each returns one, or -1. */
int account_copy_create(void);

/* For a command beside that daemon. */
int account_copy_open(pid_t daemon);

/* NULL if nothing has been saved yet. */
json_t *account_copy_load(int fd);
void account_copy_save(int fd, const json_t *account);
