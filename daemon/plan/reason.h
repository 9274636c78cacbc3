/* Why something has no pages, or why its size is in doubt. Programs go by the id; the words are for people,
 * and are never parsed. */
#pragma once

#include "base/file.h"

typedef enum {
    REASON_NONE,

    /* It is not to be served, or would not use the pages. */
    REASON_OTHER_USER,
    REASON_DISABLED,
    REASON_NO_SUCH_CLUSTER,
    REASON_RELEASED,
    REASON_NOT_STARTED_AT_BOOT,
    REASON_HUGE_PAGES_OFF,
    REASON_SYSV,
    REASON_NO_PAGE_SIZE,
    REASON_NO_HUGETLB,

    /* The pool may not or did not grow for it. */
    REASON_MAX_MEMORY,
    REASON_KEEP_AVAILABLE,
    REASON_COMMIT_LIMIT,
    REASON_KERNEL_SHORT,
    REASON_INTERRUPTED,
    REASON_DEADLINE,

    /* The unattended daemon waits to be asked. */
    REASON_HELD_BACK_FOR_MEMORY,
    REASON_HELD_BACK_WHILE_RUNNING,
    REASON_PAGES_TAKEN,
    REASON_NOT_FOLLOWING,

    /* It does not fit now. */
    REASON_POOL_SHORT,
    REASON_NUMA_SHORT,
    REASON_CGROUP_LIMIT,

    /* It could not be sized exactly, or a place could not be looked at. */
    REASON_NO_BINARY,
    REASON_CONFIG_ERROR,
    REASON_PROBE_FAILED,
    REASON_UNREADABLE,
    REASON_MISSING,
    REASON_UNTRUSTED,
    REASON_NO_ANSWER,
    REASON_UPGRADED,

    /* Keys before any section could mean more than one cluster. */
    REASON_AMBIGUOUS_CONFIG,

    /* Only of a start that fell back. */
    REASON_PASSING_OPTIONS,
    REASON_NOT_SEEN,

    REASON_COUNT
} ReasonId;

/* The ids as programs see them, ended by NULL. REASON_NONE is "none". */
extern const char *const REASON_IDS[];

typedef struct {
    ReasonId id;
    char cause[MESSAGE_BYTES];  /* a clause with the numbers, to follow "NAME: " */
    char remedy[MESSAGE_BYTES]; /* whole sentences that work when followed to the letter; or "" */
} Reason;

typedef LIST_OF(Reason) Reasons;

#define RUN_APPLY "`hugekeep apply` as root"

Reason reason_make(ReasonId id, const char *remedy, const char *cause_format, ...) PRINTF(3, 4);

/* For a cluster that has no pages set aside until someone asks for them. */
Reason reason_on_request(ReasonId id, const char *name, const char *cause);

typedef struct {
    char text[2 * MESSAGE_BYTES];
} ReasonText;

/* The cause and the remedy on one line; "" for REASON_NONE. */
ReasonText reason_text(const Reason *reason);
