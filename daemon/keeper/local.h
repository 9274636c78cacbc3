/* The keeper on this machine: the real kernel, the state files, PostgreSQL and [reserve]. Commands and the
 * daemon's jobs all come in here. */
#pragma once

#include <signal.h>

#include "config/config.h"
#include "keeper/notice.h"
#include "keeper/places.h"
#include "plan/intent.h"
#include "plan/source_options.h"
#include "report/report.h"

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
