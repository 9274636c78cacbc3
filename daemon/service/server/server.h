/* The socket's server, which is the daemon's process with no privileges. It reads the clients' bytes,
 * answers what the kernel's counters can tell, and passes all other calls to root at once. This header is
 * all that root/ knows of it. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

typedef struct {
    unsigned connections; /* of all users together; it is lowered to what RLIMIT_NOFILE allows */
    unsigned user_connections;
    uint64_t patience_usec; /* how long a client may take to send its next call, or to take a reply */
    bool is_confined;       /* install the seccomp filter; the tests' leak checker fails under it */
} ServerOptions;

#define SERVER_OPTIONS \
    ((ServerOptions){  \
        .connections = 512, .user_connections = 160, .patience_usec = SECONDS(30), .is_confined = true })

/* Serves `listen_fd` until root closes `channel_fd` (service/channel.h). The caller has dropped its
 * privileges already. -ENOSYS if it cannot be confined. */
int server_run(int listen_fd, int channel_fd, const char *runtime_directory, ServerOptions options);
