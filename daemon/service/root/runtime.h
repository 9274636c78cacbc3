/* What the daemon has in its runtime directory: its lock, its pid file, its socket and the account. Any of
 * them may be deleted under it. */
#pragma once

#include <sys/stat.h>

#include "base/error.h"

typedef struct {
    const char *directory;
    int lock_fd, mark_fd, listen_fd, account_copy_fd;
    bool has_init;           /* it was handed a socket, so an init is there to start it again */
    bool owns_socket;        /* it made the socket itself */
    char *socket_path;       /* NULL for an activated socket that is no file */
    struct stat socket_file; /* what was at that path when the socket was new */
} Runtime;

/* -EBUSY if another daemon runs. `ret` needs runtime_close() whatever the result. */
int runtime_open(const char *directory, Runtime *ret, Error *error);

/* Cheap. */
bool runtime_is_whole(const Runtime *runtime);

/* Puts back what is gone; `listen_fd` may then be another. After a failure the daemon has to exit. */
int runtime_restore(Runtime *runtime, Error *error);

/* False if it was deleted or emptied. */
bool runtime_has_account(const Runtime *runtime);

/* Removes the files that are still its own. */
void runtime_close(Runtime *runtime);

/* In a job's child: clients must not queue at a socket that only a job keeps alive. */
void runtime_close_in_child(Runtime *runtime);
