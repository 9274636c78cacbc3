/* Where the State is kept, and the lock that serialises its writers. The real one is two JSON files:
 * state.json, which outlasts a reboot, and this boot's account.json. docs/architecture.md has the formats. */
#pragma once

#include "base/error.h"
#include "keeper/places.h"
#include "plan/state.h"

typedef struct Store Store;
struct Store {
    int (*lock)(Store *store, Error *error);
    void (*unlock)(Store *store);
    /* Never fails: what cannot be read is left out, and added to `problems` unless that is NULL. */
    State (*load)(Store *store, const Host *host, Reasons *problems);
    /* Only for this boot. A write to the kernel must not follow a failure. */
    int (*save_account)(Store *store, const Host *host, const State *state, Error *error);
    /* For the boots to come. */
    int (*save_lasting)(Store *store, const Host *host, const State *state, Error *error);
};

typedef struct {
    Store store;
    Places places;
    int lock_fd;
} FileStore;

FileStore file_store(Places places);
