/* The stored files. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "keeper/keeper.h"
#include "plan/state.h"

/* The keeper's own files: JSON with a format version, replaced whole. */

#define FORMAT_VERSION 1

/* -EPROTONOSUPPORT for a later release's format, -EBADMSG for a damaged or irregular file. */
int json_file_load(const char *path, json_t **ret);

/* Leaves a file with the same content alone, and renames one that cannot be read to NAME.unread. */
int json_file_save(const char *directory, const char *name, const json_t *root, mode_t mode, bool durable);

/* A Record as it stands in the state files. */

json_t *record_to_json(const Host *host, const Record *record, bool lasting_only);

/* What is absent is 0 or "". */
Record record_from_json(const Host *host, const json_t *object);

/* Only its kind, its name and its promise, which record_from_json() reads too. */
json_t *promise_to_json(const Host *host, const Record *record);

/* Where the State is kept, and the locks that serialise its writers. The real one is two JSON files:
 * state.json, which outlasts a reboot, and this boot's account.json. docs/architecture.md has the formats. */

typedef struct {
    Store store;
    Places places;
    int lock_fds[LOCK_COUNT];
    int copy_fd; /* see account_copy.h; -1 if there is none */
} FileStore;

FileStore file_store(Places places, int copy_fd);
