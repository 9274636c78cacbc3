/* The real Store, which is two JSON files: this boot's account.json, and state.json, which outlasts a reboot.
 * docs/architecture.md says what each holds. */
#pragma once

#include <jansson.h>

#include "keeper/keeper.h"

/* store.c: reads and writes the files. */

typedef struct {
    Store store;
    Places places;
    int lock_fds[LOCK_COUNT];
    int copy_fd; /* the daemon's copy of the account (see account_copy_create()); -1 if there is none */
} FileStore;

FileStore file_store(Places places, int copy_fd);

/* format.c: turns a State into the JSON of the two files, and back. A key that is absent reads as 0 or "". */

#define FORMAT_VERSION 1

json_t *account_to_json(const Host *host, const State *state);
State account_from_json(const Host *host, const json_t *account);

/* The content of state.json. */
json_t *lasting_to_json(const Host *host, const State *state);

/* Adds the clusters and promises of state.json to a State that holds this boot's account, or is empty. Where
 * both have a consumer, the account is the newer, and stays as it is. */
void lasting_add_to_state(const Host *host, const json_t *lasting, State *state);

bool file_is_of_this_boot(const json_t *file, const Host *host);

/* With `lasting_only`, a record has only the members that are kept in state.json. */
json_t *record_to_json(const Host *host, const Record *record, bool lasting_only);
Record record_from_json(const Host *host, const json_t *object);
