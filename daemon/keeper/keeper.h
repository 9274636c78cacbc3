/* The keeper is the one path to the kernel. One run of it is a pass: it looks at the consumers, takes the
 * locks, has plan/ make a plan, writes to the pools and the knobs, saves the state, and returns a Report.
 * It decides nothing itself.
 *
 * Commands and the daemon's jobs call local_run(), which sets the keeper up for this machine. The tests
 * call keeper_run() with a simulated kernel, store and source. Start reading at keeper_run() in keeper.c. */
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

#define RUNTIME_DIRECTORY "/run/hugekeep" /* the service's */
#define ACCOUNT_FILE "account.json"       /* in the runtime directory */

/* Where the keeper's own files are. */
typedef struct {
    const char *runtime_directory;
    const char *state_directory; /* of state.json; if NULL, only this boot's account is read */
    bool has_own_config;         /* the config is from --config, and has a last good copy of its own */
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
    /* Saves the State for the rest of this boot. If this fails, nothing may be written to the kernel,
     * since the write would not be on record. */
    int (*save_account)(Store *store, const Host *host, const State *state, Error *error);
    /* Saves the part of the State that outlasts a reboot. */
    int (*save_lasting)(Store *store, const Host *host, const State *state, Error *error);
};

/* Everything outside itself that a pass touches. The tests replace the first three members. */
typedef struct {
    Kernel *kernel;
    Store *store;
    Source **sources;                  /* ended by NULL */
    Notify *notify;                    /* gets the lines for the log; or NULL */
    const volatile sig_atomic_t *stop; /* once this is set, growth ends early; or NULL */
    /* An urgent pass does not know which cluster it acts for. So it leaves its writes here, and the next pass
     * logs them with its own. NULL outside the daemon. */
    Message *unlogged;
} Keeper;

/* Makes one pass. Returns 0 with a report, or a negative errno: -EINVAL for a config or flags that cannot
 * be right, -ETIMEDOUT if another writer keeps the lock, or -ESTALE if a config that is newer than the
 * intent's has been applied meanwhile. Too few pages, or a write that the kernel refuses, is no failure,
 * and is in the report.
 *
 * Each request gets an Answer with a `code` of its own. That may be -ESRCH for an unknown cluster, -EPERM,
 * -EINVAL or -EBUSY. Among several requests it may also be -EAGAIN, which means that its cluster is slow,
 * and is to be asked for again alone. If every request is refused, nothing is written.
 *
 * The clusters are looked at before any lock is taken, so any number of passes may run side by side. */
int keeper_run(const Keeper *keeper, Intent intent, Report *ret, Error *error);

/* What local_run() needs to set the keeper up for this machine. */
typedef struct {
    const Config *config;
    const char *config_error; /* what is wrong with the files, if `config` is the last good one */
    const char *config_file;  /* of --config, or NULL */
    Places places;
    const int *account_copy_fd;        /* in the daemon, its copy of the account; else NULL */
    WhatIf what_if;                    /* the flags of the `plan` command */
    const int *watch_fd;               /* an inotify instance for the sources to add watches to; or NULL */
    Notify *notify;                    /* gets the lines for the log; or NULL */
    const volatile sig_atomic_t *stop; /* once this is set, growth ends early; or NULL */
    Message *unlogged;                 /* see Keeper */
} LocalKeeper;

/* keeper_run() on this machine: with the real kernel, the stored files, and PostgreSQL and [reserve] as
 * the sources. `ret` needs report_free() whatever the result. A release of everything fails with -EBUSY
 * while the daemon runs. */
int local_run(const LocalKeeper *keeper, Intent intent, Report *ret, Error *error);

/* Answers a request by size from the last account, which takes no privileges and no child. Returns false
 * if that account is out of date, so that only a pass can answer. It is not for a caller that is a
 * PostgreSQL server, since the grant of the caller's own cluster would count as taken. */
bool local_answer_quickly(const Host *host, const char *runtime_directory, Request *request, Answer *ret);

/* How many consumers this boot's account has. */
size_t local_count_consumers(const char *runtime_directory);

/* A copy of the config that last applied, on which the daemon starts if the files are broken. */
void last_good_save(const Places *places, const Config *config);
int last_good_load(const Places *places, Config *ret);
