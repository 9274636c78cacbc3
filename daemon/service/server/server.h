/* The process with no privileges. It owns the socket and reads the strangers' bytes, answers what the
 * kernel's counters can, and passes the rest to root at once. This header is all that root/ knows of it. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

typedef struct {
    unsigned connections; /* lowered to what RLIMIT_NOFILE allows */
    unsigned user_connections;
    uint64_t patience_usec; /* for a client to send its next call, or to take a reply */
    bool is_confined;       /* see confine.h; a leak checker cannot work under that */
} ServerOptions;

#define SERVER_OPTIONS \
    ((ServerOptions){  \
        .connections = 512, .user_connections = 160, .patience_usec = SECONDS(30), .is_confined = true })

/* Serves `listen_fd` until root closes `channel_fd` (service/channel.h). The caller has dropped its
 * privileges already. -ENOSYS if it cannot be confined. */
int server_run(int listen_fd, int channel_fd, const char *runtime_directory, ServerOptions options);
