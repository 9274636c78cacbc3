/* What a plan is for: the occasion, who asks for what, and the limits. */
#pragma once

#include "base/cgroup.h"
#include "base/error.h"
#include "plan/limits.h"
#include "plan/occasion.h"
#include "plan/outcome.h"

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
    const Occasion *occasion;
    Caller caller;           /* who asked, for the log */
    const Request *requests; /* for LOOK, RESERVE, BORROW and RELEASE_ONE */
    size_t request_count;
    bool is_daemon;
    bool daemon_runs; /* beside this command */
    bool backing_off; /* another tool keeps undoing the daemon's writes */

    /* For PLAN. */
    bool alone;            /* one cluster, as if the host had no other and no past */
    uint64_t memory_bytes; /* another host, with that much memory; or 0 */

    /* The keeper fills these in. */
    Policy policy;
    uint64_t config_usec; /* when that was read */
    Limits limits;
    KnobValue configured_gid; /* of the group that `shm_group` names; "" if there is none */
    Outcome outcome;          /* what the kernel has given so far on this occasion */
} Intent;
