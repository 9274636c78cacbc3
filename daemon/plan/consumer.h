/* A consumer, as a look found it. The code that finds consumers is called a source: one finds the clusters,
 * and one reads the [reserve] sections. This file has only facts; the planner draws the conclusions. */
#pragma once

#include "base/cgroup.h"
#include "base/error.h"
#include "base/user.h"
#include "plan/host.h"
#include "plan/reason.h"

typedef enum {
    CONSUMER_CLUSTER,
    CONSUMER_RESERVE,    /* a [reserve] section: pages for things that never ask */
    CONSUMER_ALLOCATION, /* asked for by size; it ends once it is mapped, or after a minute */
} ConsumerKind;

/* What a consumer is known by from one look to the next, also across boots. Unknown is "" or 0. */
typedef struct {
    ConsumerKind kind;
    char name[PATH_BYTES];
    Owner owner;
    char data_directory[PATH_BYTES], conf[PATH_BYTES], binary[PATH_BYTES];
    uint64_t inode; /* of the data directory, with its device: it outlasts a rename */
    uint64_t mount; /* which mount the data directory was on, when it was last there */
    /* The directory of its postgresql.conf gives the cluster its name, as Debian's /etc/postgresql/15/main
     * does. The cluster is gone when that directory is. */
    bool named_by_conf;
    /* The keys at the top of hugekeep.conf, before any [section], apply to this cluster. */
    bool takes_unnamed;
} Identity;

typedef enum {
    SIZING_NONE,
    SIZING_EXACT,
    SIZING_ESTIMATE,
    SIZING_LAST
} Sizing;

typedef enum {
    HUGE_PAGES_OFF,
    HUGE_PAGES_TRY,
    HUGE_PAGES_ON
} HugePagesMode;

/* The settings that decide whether, and on which pages, the segment is huge. */
typedef struct {
    uint64_t shared_buffers_bytes;
    HugePagesMode huge_pages;
    uint64_t page_bytes; /* 0 for the kernel's default */
    bool sysv;           /* a kind of segment that is never huge */
} MemorySettings;

/* What a consumer's next start needs, and how sure that is. */
typedef struct {
    Sizing sizing;
    uint64_t segment_bytes;
    MemorySettings memory;
    unsigned version;
    uint64_t fingerprint; /* of all that the size depends on; 0 if that could not be read */
    Reason problem;       /* why it is not exact */
    bool start_fails;     /* that problem is sure to stop its next start too */
    bool is_unchanged;    /* it was not sized again, so the remembered size holds */

    /* The rest decides nothing, and is only for the report. */
    bool has_extension_bytes, has_passing_options;
    uint64_t extension_bytes;
    uint64_t max_connections;
    char largest_rest[128]; /* by the estimate, the largest part that is neither buffers nor extensions */
    char place[PATH_BYTES]; /* where shared_buffers is set */
    char warning[MESSAGE_BYTES]; /* what an estimate had to guess */
} Size;

/* If the size is only an estimate or the last one known, because of some problem, the reason that says so.
 * REASON_NONE if sizing had no problem. */
Reason explain_doubt(const Size *size);

/* What a cluster's next start would come to. */
typedef enum {
    NEXT_START_UNKNOWN,
    NEXT_START_POOL,
    NEXT_START_ON_DEMAND, /* on the pool, if the kernel finds the pages that it is allowed to make */
    NEXT_START_NO_POOL,   /* it starts, outside the pool or only partly on it */
    NEXT_START_FAILS
} NextStart;

/* What a cluster's running server has mapped. */
typedef struct {
    pid_t pid;                      /* 0: stopped */
    uint64_t started_sec, seen_sec; /* by the wall clock; the first is when it mapped its segment */
    bool visible;                   /* its mappings could be read */
    bool settled;            /* its segment is there: false while it starts, or starts over after a crash */
    bool touches_huge_pages; /* which the kernel tells anyone, also where the mappings are hidden */
    uint64_t huge_bytes, page_bytes;
    uint64_t ordinary_bytes; /* of its segment, not on a pool */
    uint64_t ordinary_address;
    bool is_on_thp; /* most of what it has touched of ordinary_bytes is on THP */
    bool refuses_thp;
    uint64_t text_bytes, text_huge_bytes;
    NodeSet nodes; /* of its cpuset and memory policy */
} Usage;

static inline bool usage_is_on_pool(const Usage *usage)
{
    return usage->huge_bytes || usage->touches_huge_pages;
}

/* How the administrator restarts a cluster. It is only for the words of a remedy. */
typedef struct {
    char command[256]; /* "" if that is not known */
    bool asks;         /* that start asks the daemon for its pages first */
} Restart;

/* "restart it with COMMAND"; where no command is known, "restart NAME". */
Message restart_phrase(const char *name, const char *command);

typedef struct {
    Identity identity;
    bool is_managed;     /* it is hugekeep's to serve and to remember */
    bool is_configured;  /* root's config names it */
    bool has_real_owner; /* its owner is no guess, so its group counts for vm.hugetlb_shm_group */
    /* `hugekeep plan` was given other settings for it, and plans as if it restarted with those. */
    bool is_imagined;
    bool exists;    /* its data is there */
    bool is_unseen; /* it could not be looked at, so `usage` may be empty though it runs */
    bool ran_this_boot;
    bool is_new; /* it has never started, or was last started as the new cluster of a pg_upgrade */
    bool
        may_be_upgraded; /* it was last started as the old cluster of a pg_upgrade, for a check or for real */
    /* `may_be_upgraded` is set, and since that start a cluster of the same owner with a later major version
     * has had an ordinary start. */
    bool is_retired;
    bool is_replaced;      /* another cluster has taken its place, so nothing is likely to start it again */
    Reason exclusion;      /* why it gets no pages, even if it asks */
    Reason dormancy;       /* why it is not due to start */
    bool is_start_unknown; /* whether it is due could not be learnt this time, so that stays as it was */
    Restart restart;
    int priority;
    uint64_t extra_bytes; /* on top of its size, from the config */
    Size size;
    Usage usage;
    uint64_t processes, page_table_bytes; /* of its running server; 0 unless a status is being made */
    CgroupLimit cgroups[POOLS_MAX];       /* of its running server, for each of the host's pools */
} Consumer;

/* A server in a container. hugekeep sets no pages aside for it, but it shares the host's pools. If it maps
 * more huge pages than its cgroup allows, it can die of SIGBUS. */
typedef struct {
    Usage usage;
    CgroupLimit cgroup;
} Container;

/* An enabled unit of the init system that starts a server. */
typedef struct {
    char name[256];
    char cluster[PATH_BYTES]; /* the name of the one that it starts; "" if that is not known */
    bool asks;                /* for its pages, before each start */
    Reason problem;           /* why its cluster is not known */
} Unit;

/* Which consumer a request is about, or why the request is refused. */
typedef struct {
    /* A negative errno if the request is refused. -EAGAIN if it came in a batch with other requests and its
     * cluster is slow to answer; it is then asked again alone. */
    int code;
    Error error;
    bool has_consumer; /* else it is an allocation by size */
    size_t consumer;
    bool by_itself; /* the caller is that consumer's server */
} Match;

/* All that the sources saw in one look. */
typedef struct {
    Consumer *items;
    size_t count;
    Match *matches; /* one for each of the intent's requests */
    LIST_OF(Container) containers;
    LIST_OF(Unit) units;
    LIST_OF(pid_t) live_servers; /* of the pids in the state and the requests, those that are servers now */
    Words gone;                  /* remembered data directories that are known to have been deleted */
    Reasons problems;            /* what could not be looked at, or not be made sense of */
    Words warnings;
    bool any_has_started; /* some server of this host has run since the kernel started */
    /* A Patroni unit is active whose cluster has not been found yet, so a server of unknown size may start at
     * any moment. */
    bool awaits_cluster;
    uint64_t began_usec;
} Consumers;

bool consumers_have_live_server(const Consumers *consumers, pid_t pid);
void consumers_free(Consumers *consumers);
