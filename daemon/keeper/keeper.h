/* The keeper. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "config/config.h"
#include "keeper/notice.h"
#include "kernel/kernel.h"
#include "plan/intent.h"
#include "plan/source.h"
#include "plan/source_options.h"
#include "plan/state.h"
#include "report/report.h"

/* Where the keeper's own files are. */

#define ACCOUNT_FILE "account.json" /* in the runtime directory */

typedef struct {
    const char *runtime_directory;
    const char *state_directory; /* NULL: only this boot's account is read */
    bool has_own_config;         /* --config: a trial must not become the last good config of /etc */
} Places;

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

/* The one path to the kernel: collect, lock, plan, execute, save, report. It decides nothing itself. */

/* All that it touches. The tests replace the first three. */
typedef struct {
    Kernel *kernel;
    Store *store;
    Source **sources;                  /* ended by NULL */
    Notify *notify;                    /* or NULL */
    const volatile sig_atomic_t *stop; /* ends growth early; or NULL */
} Keeper;

/* Returns 0 with a report, or a negative errno: -EINVAL for a config or flags that cannot be right,
 * -ETIMEDOUT if another writer keeps the lock, -ESTALE if a config that was read later than the intent's has
 * been applied. A shortfall or a refused write is in the report.
 *
 * Each request gets an Answer, whose own `code` may be -ESRCH for an unknown cluster, -EPERM, -EINVAL,
 * -EBUSY, or, only among several requests, -EAGAIN: its cluster is slow, so ask again for it alone. If every
 * request is refused, nothing is written.
 *
 * The clusters are looked at before the lock is taken, so any number of these may run side by side. */
int keeper_run(const Keeper *keeper, Intent intent, Report *ret, Error *error);

/* The keeper on this machine: the real kernel, the state files, PostgreSQL and [reserve]. Commands and the
 * daemon's jobs all come in here. */

typedef struct {
    const Config *config;
    const char *config_error; /* why `config` is the last good one, or NULL */
    const char *config_file;  /* of --config, or NULL */
    Places places;
    const int *account_copy_fd;        /* the daemon's own, or NULL */
    WhatIf what_if;                    /* for OCCASION_PLAN */
    bool only_asked;                   /* see SourceOptions */
    const int *watch_fd;               /* see SourceOptions */
    Notify *notify;                    /* or NULL */
    const volatile sig_atomic_t *stop; /* ends growth early; or NULL */
} LocalKeeper;

/* keeper_run(), which see, for this machine. `ret` needs report_free() whatever the result. A full RELEASE
 * is -EBUSY while the daemon runs. */
int local_run(const LocalKeeper *keeper, Intent intent, Report *ret, Error *error);

/* Answers a question by size from the keeper's last account, with no privileges and no child. False if that
 * account is out of date; the keeper then has to look. Not for a caller that is a server, whose own grant
 * would count against it. */
bool local_answer_quickly(const Host *host, const char *runtime_directory, Request *request, Answer *ret);

/* The config that last applied, for a start with a broken one. */

void last_good_save(const Places *places, const Config *config);
int last_good_load(const Places *places, Config *ret);
