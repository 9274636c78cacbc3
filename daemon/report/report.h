/* What hugekeep knows and did, for people and programs. A Report is made from a plan, or read back from the
 * daemon's JSON. Text, JSON, metrics and findings are all views of it.
 *
 * A new JSON field is a member here, a row in fields.c, and a line where its struct is filled: consumers.c,
 * answers.c, or make.c for the host and its pools. */
#pragma once

#include "base/error.h"
#include "plan/consumer.h"

/* For a remedy that needs the segment of a server that hugekeep does not size. It follows "which". */
#define SHOW_SEGMENT_SIZE "the query SHOW shared_memory_size gives from PostgreSQL 15 on"

/* What is not known is never told as 0 or false. Text that is not known is "". */
typedef struct {
    bool known;
    uint64_t value; /* 0 unless known */
} Count;

typedef enum {
    TRUTH_UNKNOWN,
    TRUTH_NO,
    TRUTH_YES
} Truth;

static inline Count count_if(bool known, uint64_t value)
{
    return (Count){ known, known ? value : 0 };
}

static inline Count count_unless_zero(uint64_t value)
{
    return count_if(value != 0, value);
}

static inline Truth truth_if(bool known, bool value)
{
    if (!known)
        return TRUTH_UNKNOWN;
    return value ? TRUTH_YES : TRUTH_NO;
}

typedef struct {
    uint64_t node;
    uint64_t total, free, surplus;
    uint64_t current, target; /* without surplus: now, and after apply */
} NodeReport;

typedef enum {
    HOLDER_NONE,
    HOLDER_MAPPING,
    HOLDER_SYSV,
    HOLDER_FILE,
    HOLDER_UNKNOWN /* all that could not be attributed */
} HolderKind;

/* What holds pages of a pool, touched or not. */
typedef struct {
    HolderKind kind;
    uint64_t pages;
    Count pid; /* the eldest process that maps it */
    char user[64], command[64], unit[256];
    char place[PATH_BYTES];   /* a file's path or a segment's id, where it is one */
    char cluster[PATH_BYTES]; /* whose server that process is */
} Holder;

/* Counts are in pages. */
typedef struct {
    uint64_t page_bytes;
    bool is_default;
    uint64_t total, free, reserved, surplus, available, overcommit;
    uint64_t current, target; /* without surplus: now, and after apply */
    uint64_t granted;         /* to clusters and reserves, after apply */
    Count others;             /* in use by something else */
    Count inherited;          /* the size of a pool that is not hugekeep's to trim */
    Count needed;             /* by next starts and reserves, whether or not they can have it */
    Count idle;               /* neither used, nor granted, nor needed by anything that can have it */
    Count returning;          /* of those, what the daemon is about to give back by itself */
    Count uneven;    /* what some NUMA nodes have beyond an even share, where no server is bound to them */
    Count on_demand; /* what is left of the daemon's allowance */
    LIST_OF(NodeReport) nodes;
    LIST_OF(Holder) holders; /* the largest first; a command adds these, with its caller's rights */
} PoolReport;

/* The tightest limit on a process's huge pages. */
typedef struct {
    bool known; /* false if there is none */
    char file[PATH_BYTES];
    uint64_t limit_bytes;
    uint64_t used_bytes; /* mapped under it; above the limit where SIGBUS is to come */
    bool fails_cleanly;
    bool is_memory;       /* it is memory.max, and the end is an OOM kill */
    uint64_t other_bytes; /* the private memory under that, which limit_bytes leaves out */
} CgroupReport;

typedef struct {
    uint64_t pid;
    bool on_huge_pages;
    Count mapped_bytes;
    CgroupReport cgroup;
} ContainerReport;

typedef struct {
    bool known;
    NodeSet nodes;
} NodesReport;

typedef enum {
    MODE_UNKNOWN,
    MODE_OFF,
    MODE_TRY,
    MODE_ON
} ModeReport;

typedef enum {
    BACKING_UNKNOWN,
    BACKING_POOL,
    BACKING_MIXED, /* in part on the pool */
    BACKING_THP,   /* most of what it has touched */
    BACKING_SMALL
} Backing;

/* The running server's start, if it was seen to miss the pool. */
typedef struct {
    bool known;
    char time[24];
    uint64_t pages;
    Count available;
    Reason reason;
} FellBackReport;

typedef struct {
    char name[PATH_BYTES], data_directory[PATH_BYTES];
    Count version;
    bool managed;     /* it is hugekeep's to serve */
    bool wants_pages; /* and it is to have pages now */
    Truth due;        /* it runs, or starts at boot */
    bool what_if;     /* the flags of `plan` are about it */
    Reason reason;    /* why it has none (in a status) or gets none (in a plan); else its sizing problem */

    /* Its next start. */
    Sizing sizing;
    Reason sizing_problem;
    char sizing_warning[MESSAGE_BYTES]; /* what an estimate had to guess */
    ModeReport huge_pages;
    Count huge_page_size_bytes, shared_buffers_bytes, extension_bytes, segment_bytes;
    char shared_buffers_source[PATH_BYTES];
    Count max_connections;
    char largest_rest[128]; /* of what is neither buffers nor extensions */
    uint64_t extension_overhead_bytes;
    Count page_bytes, pages, rounding_bytes;
    NextStart next_start;
    bool next_start_fails;     /* that is NEXT_START_FAILS */
    Truth next_start_fits;     /* the kernel holds its pages now, where it may use them */
    uint64_t lacking_pages;    /* beyond what the pool has for it, or what a limit in its way leaves */
    bool next_start_on_demand; /* it does not, but the kernel may make the rest during the start */
    bool fits_after_apply;     /* the pool would hold them; a plan calls this `granted` */

    /* Its running server. */
    Truth running, on_huge_pages; /* the second: wholly on the pool */
    Backing backing;
    FellBackReport fell_back;
    Count processes, page_table_bytes;
    bool can_convert; /* it has small pages that `convert` could move */
    Count pid, mapped_page_bytes, mapped_pages, text_bytes, text_huge_bytes;
    bool has_passing_options; /* its command line asks for less than an ordinary start does */
    char restart_command[256];
    bool restart_asks;
    NodesReport nodes;
    CgroupReport cgroup;
} ClusterReport;

typedef struct {
    char name[PATH_BYTES];
    uint64_t size_bytes;
    Count page_bytes, pages;
    bool granted; /* in a status, the pool holds them now; in a plan, it would */
    bool granted_after_apply;
    Reason reason;
} ReserveReport;

typedef struct {
    uint64_t total_bytes, available_bytes, max_memory_bytes, keep_available_bytes;
    Count commit_limit_bytes, committed_bytes; /* under vm.overcommit_memory = 2 */
} MemoryReport;

/* A write to the kernel: one that was made, or in a plan one that would be. */
typedef struct {
    char path[128], from[24], to[24];
} Change;

/* To one request. */
typedef struct {
    int code; /* a negative errno, with `error`, in place of an answer; see keeper.h */
    Error error;

    bool fits;
    bool granted;   /* its pages are set aside for it, so it needs nothing of the daemon */
    bool on_demand; /* it does not fit, but the kernel may make the rest during the start */
    Count pages, page_bytes;
    uint64_t available, unclaimed, granted_pages;
    Reason reason;               /* why it does not fit */
    NextStart next_start;        /* of a cluster */
    Sizing sizing;               /* of a cluster */
    char warning[MESSAGE_BYTES]; /* why that size is in doubt */
} Answer;

/* It has pages of the pool, if only for a part of its segment. */
static inline bool cluster_uses_pool(const ClusterReport *cluster)
{
    return cluster->on_huge_pages == TRUTH_YES || cluster->backing == BACKING_MIXED;
}

typedef struct {
    LIST_OF(PoolReport) pools;
    LIST_OF(ClusterReport) clusters;
    LIST_OF(ReserveReport) reserves;
    LIST_OF(ContainerReport) containers;
    LIST_OF(Unit) units;
    MemoryReport memory;
    LIST_OF(Reason) problems; /* places that could not be looked at, and REASON_AMBIGUOUS_CONFIG */
    Words warnings;           /* these include the problems */

    /* The kernel's settings. "Wanted" is what the config asks for. */
    char kernel_release[80];
    char thp[24], thp_wanted[24];
    char thp_shmem[24], thp_shmem_wanted[24]; /* the first with the switch that may override it */
    LIST_OF(Change) thp_overrides;            /* switches for one size that undo what is wanted */
    Count shm_group, shm_group_wanted;
    char shm_group_name[64];     /* "" if no group has that gid */
    char shm_group_missing[256]; /* the configured name or gid, if there is no such group */
    bool shm_group_foreign;      /* `auto` leaves it alone, though it is not the clusters' */
    char clusters_group[64];     /* the name or gid of the one group of all served clusters */

    /* Of a plan, apply or release. */
    LIST_OF(Change) changes;
    bool changed;
    bool is_short;          /* something goes without */
    bool alone;             /* it is the plan for one cluster, as if the host had no other */
    bool is_for_other_host; /* and --memory describes that cluster's host */
    Words errors;           /* writes that the kernel refused */

    /* Of a status.  */
    bool daemon, observing, backing_off;
    Count on_demand_withheld_for;     /* the server that an allowance would expose to SIGBUS */
    bool awaits_patroni_member;       /* Patroni's unit is active, and its member is not known yet */
    char config_error[MESSAGE_BYTES]; /* why the config in use is the last good one */
    char daemon_error[MESSAGE_BYTES]; /* why a running daemon gave no answer */

    /* One for each request; each is a JSON object of its own. */
    LIST_OF(Answer) answers;

    /* For the daemon alone. */
    bool repaired; /* something else had changed a pool or a setting */
    bool pending;  /* another pass should follow, though no event may ask for one */
    bool has_allowance;
    uint64_t return_usec; /* when the next idle pages are to go back; or 0 */
} Report;

void report_free(Report *report);

/* The pool of that page size, 0 being the default size; or NULL. */
const PoolReport *report_find_pool(const Report *report, uint64_t page_bytes);

/* The cluster that the flags of `plan` are about, or NULL. */
const ClusterReport *report_find_what_if(const Report *report);

/* Whether PostgreSQL would refuse that cluster's config. It is the input of `plan`, so this is bad usage. */
bool report_what_if_is_refused(const Report *report);

/* The one of that name, or NULL. */
const ClusterReport *report_find_cluster(const Report *report, const char *name);

/* Only the kernel's counters, for GetPools. */
Report report_of_pools(const Host *host);
