/* Who calls. The server reads strangers' bytes, so root does not take its word: it gets the client's
 * connection, and asks the kernel. */
#pragma once

#include "plan/intent.h"

/* -EPERM unless `connection_fd` is a connection that the user `server_uid` accepted on `listen_fd`. */
int caller_identify(int connection_fd, int listen_fd, uid_t server_uid, Caller *ret);
