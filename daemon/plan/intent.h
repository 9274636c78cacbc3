/* The occasion for a plan, whom it is for, and so what may grow and shrink. */
#pragma once

#include "base/cgroup.h"
#include "base/error.h"
#include "plan/outcome.h"
#include "plan/policy.h"
#include "plan/state.h"

typedef enum {
    OCCASION_PLAN,    /* what APPLY would do; writes nothing */
    OCCASION_LOOK,    /* status, or the answer to a request; writes nothing */
    OCCASION_APPLY,   /* the apply command, the Apply method, a reload */
    OCCASION_START,   /* the daemon's own: as APPLY at boot, and as FOLLOW on a live host */
    OCCASION_FOLLOW,  /* the daemon has noticed a change */
    OCCASION_RESERVE, /* clusters or allocations ask for their pages */
    OCCASION_BORROW,  /* an allocation's pages go on top of the pool, and nothing else changes */
    OCCASION_RETURN,  /* the caller's allocations end, and nothing else changes */
    OCCASION_RELEASE, /* everything goes back; with a request, only its cluster's pages */
    OCCASION_CHANGED, /* a cluster's file has changed; only the allowance does, before any look */
    OCCASION_LOWERED, /* the same for a pool that may have been lowered */
    OCCASION_STOP,    /* the daemon withdraws its allowance, and keeps what servers have mapped of it */
} Occasion;

/* As the kernel tells them. A pid of 0 is the daemon acting by itself. */
typedef struct {
    uid_t uid;
    gid_t gid;
    pid_t pid;
} Caller;

/* A question about a cluster (by name or directory) or an allocation (by size). Unset is 0 or "". */
typedef struct {
    Caller caller;
    uint64_t size_bytes, page_bytes;
    NodeSet nodes;   /* of the caller's memory policy */
    bool takes_part; /* it can use fewer pages than it asks for, as a server under the library can */
    char cluster[PATH_BYTES];
    char data_directory[PATH_BYTES];

    /* The keeper fills this in, and narrows `nodes` to the caller's cpuset. */
    CgroupLimit cgroups[POOLS_MAX];
} Request;

typedef struct {
    Occasion occasion;
    Caller caller;           /* who asked, for the log */
    const Request *requests; /* for LOOK, RESERVE, BORROW and RELEASE */
    size_t request_count;
    bool is_daemon;
    bool daemon_runs; /* beside this command */
    bool backing_off; /* another tool keeps undoing the daemon's writes */

    /* For PLAN. */
    bool alone;            /* one cluster, as if the host had no other and no past */
    uint64_t memory_bytes; /* another host, with that much memory; or 0 */

    /* The keeper fills these in. */
    Policy policy;
    KnobValue configured_gid; /* of the group that `shm_group` names; "" if there is none */
    Outcome outcome;          /* what the kernel has given so far on this occasion */
} Intent;

/* How far the pools may grow. */
typedef enum {
    GROW_FREELY,  /* someone asked: up to the limits */
    GROW_GENTLY,  /* unattended: rule 7 */
    GROW_SURPLUS, /* only by making surplus pages permanent, which costs no memory */
    GROW_NEVER,
} Growth;

/* Only the daemon keeps an allowance, since only it sees when that is to end. */
typedef enum {
    ALLOWANCE_WITHDRAW,
    ALLOWANCE_CLOSE, /* but for what a running server needs beside a stranger's surplus pages */
    ALLOWANCE_KEEP,  /* as far as there is still room and need for it */
    ALLOWANCE_OPEN,
} AllowanceRight;

/* What an occasion allows. */
typedef struct {
    Growth growth;
    AllowanceRight allowance;
    bool serves_needs; /* else grants are only kept or given back */
    bool reviews_all;  /* every grant may shrink to its need */
    bool sets_knobs;
    bool is_boot;
} Mandate;

Mandate intent_mandate(const Intent *intent, const State *state, bool any_has_started);

/* What the daemon may do when no one asks. */
Mandate intent_unattended_mandate(const Intent *intent);

bool occasion_writes(Occasion occasion);
bool occasion_is_sign(Occasion occasion); /* CHANGED and LOWERED */
const char *occasion_name(Occasion occasion);
