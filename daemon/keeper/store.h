/* Where the State is kept, and the locks that serialise its writers. The real one is two JSON files:
 * state.json, which outlasts a reboot, and this boot's account.json. docs/architecture.md has the formats. */
#pragma once

#include "base/error.h"
#include "keeper/places.h"
#include "plan/state.h"

/* Taken in this order. */
typedef enum {
    LOCK_POOLS,   /* by whoever may resize a pool, for as long as that takes */
    LOCK_ACCOUNT, /* for the account and the allowances; it is let go while a pool grows */
    LOCK_COUNT
} Lock;

typedef struct Store Store;
struct Store {
    int (*lock)(Store *store, Lock lock, Error *error);
    void (*unlock)(Store *store, Lock lock); /* whether or not it is held */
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
    int lock_fds[LOCK_COUNT];
    int copy_fd; /* see account_copy.h; -1 if there is none */
} FileStore;

FileStore file_store(Places places, int copy_fd);
