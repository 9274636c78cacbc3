/* A second copy of this boot's account, in the daemon's memory. Without the account, an open allowance would
 * count as the administrator's own value and stay for good. So every writer keeps the copy up to date, and
 * goes by it where the file has been deleted or emptied. */
#pragma once

#include <jansson.h>
#include <sys/types.h>

/* For the daemon, which keeps the descriptor open. Each returns one, or -1. */
int account_copy_create(void);

/* For a command beside that daemon. */
int account_copy_open(pid_t daemon);

/* NULL if nothing has been saved yet. */
json_t *account_copy_load(int fd);
void account_copy_save(int fd, const json_t *account);
