/* Where the keeper's own files are. */
#pragma once

#include <stdbool.h>

#define ACCOUNT_FILE "account.json" /* in the runtime directory */

typedef struct {
    const char *runtime_directory;
    const char *state_directory; /* NULL: only this boot's account is read */
    bool has_own_config;         /* --config: a trial must not become the last good config of /etc */
} Places;
