/* How hugekeep's processes find and exclude each other in the runtime directory. The locks are POSIX record
 * locks, which a child never inherits. Closing any descriptor of a file drops the process's lock on that
 * file. */
#pragma once

#include "base/error.h"

#define POOLS_LOCK "lock"
#define ACCOUNT_LOCK "account.lock"

/* Takes POOLS_LOCK or ACCOUNT_LOCK. Returns the descriptor that holds it, or -ETIMEDOUT at the deadline. */
int lock_take(const char *runtime_directory, const char *name, uint64_t deadline_usec, Error *error);

/* The process that holds POOLS_LOCK, or 0. That process must not call this itself: it would close a
 * descriptor of the file, and so lose the lock. */
pid_t lock_writer_pid(const char *runtime_directory);

/* Takes the lock that the daemon holds for as long as it runs, and returns its descriptor. -EBUSY if a daemon
 * runs, even one whose runtime directory has been deleted. */
int lock_daemon(const char *runtime_directory, Error *error);

/* Whether the descriptor from lock_daemon() is still that of the lock file in the directory. */
bool lock_daemon_is_in_place(const char *runtime_directory, int lock_fd);

/* Beside lock_daemon(), the daemon takes this lock on the parent of its runtime directory. It lets
 * daemon_pid() find the daemon even after the runtime directory has been deleted, with the lock file in it.
 * Returns the descriptor that holds the lock, or -1. */
int lock_daemon_parent(const char *runtime_directory);

/* The running daemon, or 0. The daemon must not call this itself: it would close descriptors of its lock
 * files, and so lose the locks. */
pid_t daemon_pid(const char *runtime_directory);

/* The daemon holds a second copy of this boot's account, in a memfd. If the account were lost, an open
 * allowance would count as the administrator's own value, and stay for good. So every writer keeps the copy
 * up to date, and reads it when the file has been deleted or emptied. The daemon creates the copy, and a
 * command opens that of a running daemon. Each function returns a descriptor, or -1. */
int account_copy_create(void);
int account_copy_open(pid_t daemon);
