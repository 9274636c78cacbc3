/* What the keeper remembers: its clusters across boots (state.json), and its account of this boot's pools
 * (account.json, in the runtime directory). docs/architecture.md has the formats. */
#pragma once

#include "config/config.h"
#include "plan/plan.h"
#include "postgres/cluster.h"

typedef struct {
    const char *runtime_directory;
    const char *state_directory; /* NULL: only this boot's account is read */
    bool has_own_config;         /* --config: a trial must not become the last good config of /etc */
} Places;

/* A cluster, a [reserve] or a loan: a reservation by size, which ends by itself. */
typedef struct {
    DemandKind kind;
    char name[PATH_BYTES];
    char data_directory[PATH_BYTES], conf[PATH_BYTES], binary[PATH_BYTES];
    Owner owner;
    bool debian;        /* found by its config directory, and gone with it */
    bool takes_unnamed; /* the keys before any section were its */
    bool existed;       /* it was sized with its data directory there */
    bool ran, ran_last_boot;
    Size size; /* the last good one, with the fault and the fingerprint of the last try */

    /* For this boot only. */
    Pages grant, mapped;
    uint64_t inode;
    uint64_t retry_usec; /* when a probe that failed is worth another try */
    pid_t pid;
    uint64_t until_usec; /* a loan ends then, and a cluster that was asked for stops counting as starting */
    bool released;
    Shortfall shortfall;
} Record;

typedef struct {
    KnobValue original, written;
} KnobHistory;

typedef struct {
    Record *records;
    size_t count;
    Ledger ledgers[POOLS_MAX];
    Pages in_use, others; /* when the account was written */
    KnobHistory knobs[KNOB_COUNT];
    bool has_account;
} State;

/* Never fails: what cannot be read is left out, with a warning. */
void state_load(const Places *places, const Host *host, State *ret, Words *warnings);

/* Fails only for the account: clusters that cannot be remembered are a warning. Without `warnings`, writes
 * the account alone. */
int state_save(const Places *places, const Host *host, const State *state, Words *warnings, Error *error);

void state_free(State *state);

/* The config that last loaded, for a start with a broken one. */
void last_good_save(const Places *places, const Config *config);
int last_good_load(const Places *places, Config *ret);
