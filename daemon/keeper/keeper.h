/* The keeper is the only code that writes to the kernel. One run of it is a pass: it looks at the consumers,
 * takes the locks, has plan/ make a plan, writes to the pools and the knobs, saves the state, and returns a
 * Report. Every decision is the planner's.
 *
 * Commands and the daemon's jobs call local_run(), which sets the keeper up for this machine. The tests call
 * keeper_run() with a simulated kernel, store and source of consumers. Start reading at keeper_run() in
 * keeper.c. */
#pragma once

#include <signal.h>

#include "base/error.h"
#include "config/config.h"
#include "keeper/notice.h"
#include "kernel/kernel.h"
#include "plan/intent.h"
#include "plan/source.h"
#include "plan/source_options.h"
#include "plan/state.h"
#include "report/report.h"

#define RUNTIME_DIRECTORY "/run/hugekeep" /* the default, which the system's daemon uses */
#define ACCOUNT_FILE "account.json"       /* in the runtime directory */

/* Where the keeper's own files are. */
typedef struct {
    const char *runtime_directory;
    const char *state_directory; /* of state.json; if NULL, only this boot's account is read */
    /* The config is from --config. Its last good copy (see last_good_save()) is then kept apart from that of
     * the config in /etc. */
    bool has_own_config;
} Places;

/* The locks that serialise the writers. A pass that takes both takes them in this order. */
typedef enum {
    LOCK_POOLS,   /* held for the whole of a pass that may resize a pool */
    LOCK_ACCOUNT, /* guards the account and the allowances; it is let go while a pool grows */
    LOCK_COUNT
} Lock;

/* Where the State is kept between passes. */
typedef struct Store Store;
struct Store {
    int (*lock)(Store *store, Lock lock, Error *error);
    void (*unlock)(Store *store, Lock lock); /* does nothing if the lock is not held */
    /* Loading never fails. What cannot be read is left out of the State, and is added to `problems` unless
     * that is NULL. */
    State (*load)(Store *store, const Host *host, Reasons *problems);
    /* Saves the State as this boot's account. If this fails, nothing may be written to the kernel, since a
     * later pass would take that write for the administrator's. */
    int (*save_account)(Store *store, const Host *host, const State *state, Error *error);
    /* Saves the part of the State that outlasts a reboot. */
    int (*save_lasting)(Store *store, const Host *host, const State *state, Error *error);
};

/* Everything outside itself that a pass touches. The tests replace the first three members. */
typedef struct {
    Kernel *kernel;
    Store *store;
    Source **sources;                  /* each finds one kind of consumer; ended by NULL */
    Notify *notify;                    /* gets the lines for the log; or NULL */
    const volatile sig_atomic_t *stop; /* once this is set, growth ends early; or NULL */
    /* The log lines of writes that are still to be summed up. An urgent pass makes no look, so it cannot name
     * the cluster that it opens an allowance for. It leaves its lines here, and the next pass that makes a
     * look logs them with its own. NULL outside the daemon. */
    Message *unlogged;
} Keeper;

/* Makes one pass. Returns 0 with a report, or a negative errno: -EINVAL for a config or flags that cannot be
 * right, -ETIMEDOUT if another writer keeps the lock, or -ESTALE if a config that is newer than the intent's
 * has been applied meanwhile. Too few pages, or a write that the kernel refuses, is no failure, and is in the
 * report.
 *
 * Each request gets an Answer with a `code` of its own. That may be -ESRCH for an unknown cluster, -EPERM,
 * -EINVAL or -EBUSY. Among several requests it may also be -EAGAIN: finding or sizing that request's cluster
 * took too long for the others to wait, and the request is to be made again in a pass of its own. If every
 * request is refused, nothing is written.
 *
 * The clusters are looked at before any lock is taken, so any number of passes may run side by side. */
int keeper_run(const Keeper *keeper, Intent intent, Report *ret, Error *error);

/* What local_run() needs to set the keeper up for this machine. */
typedef struct {
    const Config *config;
    /* NULL, unless the config's files are broken. It then says why, and `config` is the last config that
     * worked. */
    const char *config_error;
    const char *config_file; /* of --config, or NULL */
    Places places;
    const int *account_copy_fd;        /* in the daemon, its copy of the account; else NULL */
    WhatIf what_if;                    /* the flags of the `plan` command */
    const int *watch_fd;               /* inotify, for watches on the clusters' files; or NULL */
    Notify *notify;                    /* gets the lines for the log; or NULL */
    const volatile sig_atomic_t *stop; /* once this is set, growth ends early; or NULL */
    Message *unlogged;                 /* see Keeper.unlogged */
} LocalKeeper;

/* keeper_run() on this machine: with the real kernel and the stored files, and with PostgreSQL's clusters and
 * the config's [reserve] sections as the consumers. `ret` needs report_free() whatever the result. `hugekeep
 * release` without --cluster fails with -EBUSY while the daemon runs. */
int local_run(const LocalKeeper *keeper, Intent intent, Report *ret, Error *error);

/* Answers whether an allocation of the request's size would get huge pages now. It goes by the pools'
 * counters and the saved account, and so needs no privileges and no look. Returns false if the account is out
 * of date, so that only a pass can answer. Do not use it for a caller that is a PostgreSQL server: it counts
 * every cluster's grant as not available, even that of the caller's own cluster. */
bool local_answer_quickly(const Host *host, const char *runtime_directory, Request *request, Answer *ret);

/* How many consumers this boot's account has. */
size_t local_count_consumers(const char *runtime_directory);

/* The last good config is a saved copy of the config that was last applied without an error. The daemon
 * starts on that copy if the config's files are broken. */
void last_good_save(const Places *places, const Config *config);
int last_good_load(const Places *places, Config *ret);
