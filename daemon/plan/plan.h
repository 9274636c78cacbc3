/* The rules of the pool: demands and a host in, targets and reasons out. No I/O. */
#pragma once

#include "plan/host.h"
#include "plan/policy.h"

/* A count for each of the host's pools. */
typedef struct {
    uint64_t in[POOLS_MAX];
} Pages;

typedef enum {
    PLAN_FULL,    /* at boot, apply, reload: grow and shrink */
    PLAN_RESERVE, /* grow for anyone, shrink only for the one who asks */
    PLAN_GENTLE,  /* unattended */
    PLAN_PROTECT, /* another tool keeps changing the pool: only turn surplus pages back into kept ones */
    PLAN_WATCH,   /* never grow */
} PlanMode;

typedef enum {
    DEMAND_CLUSTER,
    DEMAND_RESERVE,
    DEMAND_LOAN
} DemandKind;

/* What becomes of the last grant. */
typedef enum {
    GRANT_REVIEWED, /* replaced by the need; kept only where the need cannot be met */
    GRANT_SPARE,    /* kept if no one else needs the room */
    GRANT_PINNED,   /* kept ahead of all growth */
    GRANT_LIVE,     /* kept whatever the limits: its server runs, and is about to map it */
} GrantRule;

typedef enum {
    SHORT_NONE,
    SHORT_MAX_MEMORY,
    SHORT_KEEP_AVAILABLE,
    SHORT_COMMIT_LIMIT,
    SHORT_KERNEL,      /* the kernel could not supply the pages */
    SHORT_HEADROOM,    /* unattended growth would leave less than a quarter of RAM */
    SHORT_SMALL_PAGES, /* unattended, and the cluster's memory is in use on small pages */
    SHORT_TAKEN,       /* granted, but others mapped the pages or lowered the pool */
    SHORT_HANDS_OFF,   /* this mode does not grow */
} Shortfall;

extern const char *const SHORTFALL_IDS[]; /* ended by NULL */

typedef struct {
    DemandKind kind;
    const char *name;
    size_t pool;
    uint64_t pages; /* the next start's need; 0 for none */
    Pages mapped;   /* in use by it now */
    Pages had;      /* its last grant */
    GrantRule rule;
    bool running, starting, on_small_pages;
    bool was_refused; /* by the kernel, for this same need */
    int priority;
    unsigned version;

    /* The outcome. */
    Pages held;   /* its share of the targets */
    bool covered; /* the pool has its next start's pages */
    Shortfall shortfall;
    uint64_t room_bytes; /* what the limit in its way would have left for it */
} Demand;

/* What is known of a pool's past in this boot. All zero before the first apply. */
typedef struct {
    bool known;
    uint64_t baseline;   /* pages that are not ours to remove */
    uint64_t ceiling;    /* the most that our own writes can have left; more came from outside */
    uint64_t neighbours; /* pages in use by others that the target allows for */
} Ledger;

typedef struct {
    PlanMode mode;
    const Host *host;
    const Policy *policy;
    Demand *demands;
    size_t demand_count;
    Ledger ledgers[POOLS_MAX]; /* brought up to date by plan_make() */
    bool capped[POOLS_MAX];    /* the kernel will supply no more than the pool has */
    Pages gained;              /* what this round's earlier passes have added */
    bool floored[POOLS_MAX];   /* the kernel refuses to lower the pool */

    /* The outcome. */
    Pages target;
    Pages others; /* in use by anything but the demands */
} Plan;

void plan_make(Plan *plan);

/* Pages in use by anything but the demands. */
Pages plan_others(const Plan *plan);

/* By how much the limits let the pools grow from their present size. */
uint64_t plan_room_bytes(const Plan *plan);

/* Each node's share of a pool of `target` pages: the change is spread evenly over `nodes`, and a shrinking
 * node gives only free pages. `ret_pages` follows pool->nodes. */
void plan_spread(const Pool *pool, NodeSet nodes, uint64_t target, uint64_t ret_pages[NODES_MAX]);

/* Unused pages of ours outside `nodes`, which the whole plan moves there. */
uint64_t plan_strays(const Plan *plan, size_t pool, NodeSet nodes);

/* Each node's share once the plan is carried out, with those moved. */
void plan_shares(const Plan *plan, size_t pool, NodeSet nodes, uint64_t ret_pages[NODES_MAX]);
