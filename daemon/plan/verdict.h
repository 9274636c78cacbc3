/* All that the planner knows and decides of one consumer. plan.c fills it in step by step. */
#pragma once

#include "base/clock.h"
#include "plan/intent.h"
#include "plan/state.h"

#define ASKED_USEC SECONDS(60) /* how long pages that were asked for wait to be mapped */

/* What one consumer's claims have come to. */
typedef struct {
    Pages held;
    ReasonId shortfall;  /* why its need was refused */
    uint64_t room_bytes; /* what the limit in its way would have left for it */
} Share;

/* Whether an allocation would get huge pages now. */
typedef struct {
    bool fits;
    uint64_t available; /* on the nodes that it may use */
    uint64_t unclaimed; /* of those, what is not granted to another */
    /* The pages that it is short of: its size less what the pool has for it. Where a limit has refused its
     * need, this is at most the pages by which the need exceeds that limit. */
    uint64_t lacking;
    bool on_demand; /* it does not fit, but the kernel is allowed to make the rest when it is mapped */
    Reason reason;
    NextStart next_start; /* only for a cluster */
} Fit;

typedef struct Verdict {
    /* recall.c: who it is. */
    const Consumer *consumer; /* NULL for an allocation, and for a record that was not found again */
    Record record;            /* brought up to date, but with the grant and the promise that it had */
    Size size;                /* to plan with */
    const Request *request;   /* the one that names it, or that made it */
    bool asks_by_itself;      /* that request comes from its own server */

    /* needs.c: what it needs. */
    size_t pool;    /* of its next start; 0 unless `has_pool` */
    bool has_pool;  /* its size is known, and the kernel has pages of its kind */
    uint64_t pages; /* that this start takes, whether or not it is to have them set aside */
    uint64_t need;  /* `pages` if this plan is to serve it; else 0 */
    Pages mapped;
    int priority;
    bool wants_pages;     /* it is to have its pages set aside */
    bool is_due;          /* it runs or is to start, and is neither excluded nor released */
    bool is_starting;     /* it has asked for its pages within the last minute */
    bool is_about_to_map; /* its server lives, but has no segment just now or cannot be seen */
    Reason skipped;       /* why it does not want pages */

    /* plan.c: what it has and gets. */
    Pages in_pool; /* of its grant, what the pools really held for it before the first write */
    Share share;
    /* Its share in a plan that the daemon makes when no one has asked. Only the daemon's status fills this
     * in. */
    Share unattended;
    bool covered; /* the pool holds its need once the plan is carried out */

    /* grants.c: its new grant and promise. Until then, and in a plan that is only shown, `grant` is the
     * record's. */
    Pages grant, promised;

    /* answers.c: what it is told. */
    Fit now;                     /* with the pools as they are */
    Reason reason;               /* why it is not covered, or else why its size is in doubt */
    const struct Verdict *taker; /* the neighbour that has mapped its pages, if there is one */
} Verdict;

typedef LIST_OF(Verdict) Verdicts;

typedef struct {
    uint64_t found, pages; /* now, and once the plan is carried out */
    /* While the pool grows, the keeper lowers the open allowance so that the pool's size plus the allowance
     * does not pass this. */
    uint64_t reach;
    /* When a cluster's file changes, this pool is at once allowed all the room that the limits leave. */
    bool opens_at_change;
} Allowance;

typedef struct {
    Allowance of[POOLS_MAX];
    pid_t exposed; /* a server that an allowance would expose to SIGBUS, so that there is none; or 0 */
} Allowances;

typedef struct {
    KnobValue wanted;    /* what the config asks for; "" to leave it alone */
    KnobValue write;     /* what is to be written now; "" for nothing */
    KnobHistory history; /* to remember, once that is written */
    bool is_repair;      /* something else has undone our write */
    /* The THP mode that Linux 6.8 has for each page size is set so that `wanted` has no effect. */
    bool is_overridden;
} KnobPlan;

/* What holds for every claim of one plan. */
typedef struct {
    const Host *host;
    const Intent *intent;
    Ledger ledgers[POOLS_MAX]; /* brought up to date */
} Conditions;

/* The answer to one of the intent's requests. */
typedef struct {
    int code; /* a negative errno, with `error`, if it is refused */
    Error error;
    const Verdict *cluster; /* NULL for an allocation by size */
    Fit fit;
} Reply;

static inline ConsumerKind verdict_kind(const Verdict *verdict)
{
    return verdict->record.identity.kind;
}

/* A cluster that hugekeep does not manage has no claims, and its pages count among those of others. */
static inline bool verdict_is_managed(const Verdict *verdict)
{
    return !verdict->consumer || verdict->consumer->is_managed;
}

static inline uint64_t verdict_page_bytes(const Verdict *verdict, const Host *host)
{
    return verdict->has_pool ? host->pools[verdict->pool].page_bytes : verdict->size.memory.page_bytes;
}

/* The consumer needs more than it was promised. Where not all fit, it is the one to give way (rule 12). */
static inline bool verdict_has_grown(const Verdict *verdict)
{
    return verdict->need > verdict->record.promised.in[verdict->pool];
}

/* Whether the consumer's need is the one that the last plan saw. */
static inline bool verdict_has_same_need(const Verdict *verdict)
{
    return verdict->size.is_unchanged || verdict_kind(verdict) != CONSUMER_CLUSTER;
}

/* The cluster is due to start, and how much it will need is not known. */
static inline bool verdict_is_unsized(const Verdict *verdict)
{
    return verdict->is_due && verdict->size.sizing == SIZING_NONE;
}

/* A cluster that something may start at any time, also one that does not start at boot. */
static inline bool verdict_may_start(const Verdict *verdict)
{
    const Consumer *consumer = verdict->consumer;

    if (!consumer || verdict_kind(verdict) != CONSUMER_CLUSTER || !verdict->pages)
        return false;
    return verdict->wants_pages ||
           (verdict->skipped.id == REASON_NOT_STARTED_AT_BOOT && !consumer->is_replaced);
}

/* A stopped cluster that pg_upgrade has read is probably the old one of an upgrade. Unless it asks for its
 * pages, it comes last, so that the new cluster gets them. */
static inline bool verdict_may_be_left_behind(const Verdict *verdict)
{
    const Consumer *consumer = verdict->consumer;

    return consumer && consumer->may_be_upgraded && !consumer->usage.pid && !verdict->is_starting;
}

static inline bool verdict_is_on_small_pages(const Verdict *verdict)
{
    const Usage *usage = verdict->consumer ? &verdict->consumer->usage : NULL;

    return usage && usage->settled && (!usage->huge_bytes || usage->ordinary_bytes);
}

/* The cluster should be on the pool, but its running server is the one that was recorded as starting without
 * all of its huge pages. If that server's mappings cannot be read now, the record is believed. */
static inline bool verdict_fell_back(const Verdict *verdict)
{
    pid_t pid = verdict->record.fell_back.pid;

    return pid && verdict->wants_pages && pid == verdict->consumer->usage.pid &&
           (verdict->consumer->usage.ordinary_bytes || !verdict->consumer->usage.visible);
}

/* The consumer should have pages and does not get them, which makes `plan` and `apply` exit with 1. */
static inline bool verdict_goes_without(const Verdict *verdict)
{
    if (verdict->wants_pages)
        return !verdict->covered;
    if (verdict->skipped.id == REASON_NO_PAGE_SIZE || verdict->skipped.id == REASON_NO_HUGETLB)
        return true;
    return verdict_is_unsized(verdict);
}

/* For a need that was refused: by how many pages it exceeds what the limit in its way leaves. For one that
 * was held: the whole need. */
static inline uint64_t verdict_lacks_within_limits(const Verdict *verdict, const Share *share,
                                                   const Host *host)
{
    if (share->shortfall == REASON_NONE)
        return verdict->need;
    return size_sub(verdict->need, share->room_bytes / host->pools[verdict->pool].page_bytes);
}
