/* The process with no privileges: it owns the socket and reads the strangers' bytes. */
#pragma once

/* Serves `listen_fd` until the keeper closes `channel_fd` (service/channel.h). Returns 0 or a negative
 * errno. The caller has dropped its privileges already. */
int server_run(int listen_fd, int channel_fd, const char *runtime_directory);
