/* The process with no privileges: it owns the socket and reads the strangers' bytes. */
#pragma once

#include "base/clock.h"

/* Serves `listen_fd` until the keeper closes `channel_fd` (service/channel.h). Returns 0 or a negative
 * errno. The caller has dropped its privileges already. */
int server_run(int listen_fd, int channel_fd, const char *runtime_directory);

typedef struct {
    unsigned connections; /* lowered to what RLIMIT_NOFILE allows */
    unsigned user_connections;
    uint64_t patience_usec; /* for a client to send its next call, or to take a reply */
} ServerLimits;

#define SERVER_LIMITS \
    ((ServerLimits){ .connections = 512, .user_connections = 160, .patience_usec = SECONDS(30) })

/* What the keeper is given at a time: of one user, and of all users but root. A user's further calls wait in
 * the server, so that nobody fills the channel. */
#define SERVER_USER_REQUESTS_MAX 8
#define SERVER_REQUESTS_MAX 64

/* server_run() is this, with SERVER_LIMITS. */
int server_run_within(int listen_fd, int channel_fd, const char *runtime_directory, ServerLimits limits);
