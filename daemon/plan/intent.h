/* What a plan is for: the occasion, who asks for what, and the limits. */
#pragma once

#include "base/cgroup.h"
#include "base/error.h"
#include "plan/host.h"
#include "plan/occasion.h"
#include "plan/policy.h"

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
    NodeSet nodes;      /* of the caller's memory policy */
    bool accepts_fewer; /* it can use fewer pages than it asks for, as a server under the library can */
    char cluster[PATH_BYTES];
    char data_directory[PATH_BYTES];

    /* The keeper fills this in, and narrows `nodes` to the caller's cpuset. */
    CgroupLimit cgroups[POOLS_MAX];
} Request;

/* How much memory all pools together may take (rule 4). The limits are read once, before the keeper's first
 * write. They depend on the pools' sizes, so reading them again would let its own writes change its mind. */
typedef struct {
    uint64_t max_memory_bytes;
    uint64_t available_bytes; /* the pools and the available memory, less keep_available */
    uint64_t commit_bytes;    /* the same for CommitLimit, under vm.overcommit_memory = 2 */
    /* The most that leaves a quarter of RAM available. The daemon stops there when it grows a pool unasked
     * (rule 7). */
    uint64_t unattended_bytes;
    Pages totals, sizes; /* the pools at that moment, with and without their surplus pages */
    Pages overcommits;   /* and their nr_overcommit_hugepages */
} Limits;

Limits limits_read(const Host *host, const Policy *policy);

/* The tightest of the limits that hold on every occasion, so not counting `unattended_bytes`. */
static inline uint64_t limits_lowest_bytes(const Limits *limits)
{
    return MIN(limits->max_memory_bytes, MIN(limits->available_bytes, limits->commit_bytes));
}

typedef enum {
    STOP_DONE,
    STOP_NO_MEMORY,      /* the kernel found no more pages */
    STOP_KEEP_AVAILABLE, /* the host has allocated since the limits were read */
    STOP_REFUSED,        /* the write failed */
    STOP_DEADLINE,
    STOP_INTERRUPTED,
} Stop;

typedef struct {
    Stop growth; /* why its growth fell short */
    bool cannot_shrink, allowance_refused;
    /* A growth has added pages in this pass, and the spare surplus that a server's start during it can leave
     * (PoolPlan.doubled) has not been given back since. */
    bool has_new_pages;
    bool has_moved; /* this pass has moved pages between NUMA nodes, or has tried to */
} PoolOutcome;

/* What the kernel really gave, and why it stopped. When that is short, the keeper plans again with it. All
 * zero before the first write. */
typedef struct {
    PoolOutcome pools[POOLS_MAX];
    bool knob_refused[KNOB_COUNT];
    bool repaired; /* hugekeep has restored a pool or a knob that something else had changed */
    /* The pass has reached its last plan. Nothing more will be written, so that plan must take the kernel as
     * it is. */
    bool is_final;
} Outcome;

typedef struct {
    const Occasion *occasion;
    Caller caller;           /* who asked, for the log */
    const Request *requests; /* for LOOK, RESERVE, BORROW and RELEASE_ONE */
    size_t request_count;
    bool is_daemon;
    bool daemon_runs; /* this is a command, and a daemon is running too */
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
