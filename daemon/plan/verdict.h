/* All that the planner knows and decides of one consumer. plan.c fills it in step by step. */
#pragma once

#include "base/clock.h"
#include "plan/intent.h"
#include "plan/state.h"

#define ASKED_USEC SECONDS(60) /* how long pages that were asked for wait to be mapped */

/* Whether an allocation would get huge pages now. */
typedef struct {
    bool fits;
    uint64_t available; /* on the nodes that it may use */
    uint64_t unclaimed; /* of those, what is not granted to another */
    uint64_t lacking;   /* beyond what the pool has for it, or what a limit in its way leaves */
    bool on_demand;     /* it does not fit, but the kernel is allowed to make the rest when it is mapped */
    Reason reason;
} Fit;

typedef struct {
    /* recall.c: who it is. */
    const Consumer *consumer; /* NULL for an allocation, and for a record that was not found again */
    Record record;            /* brought up to date, but with the grant and the promise that it had */
    Size size;                /* to plan with */
    const Request *request;   /* the one that names it, or that made it */
    bool asks_by_itself;      /* that request comes from its own server */

    /* needs.c: what it needs. */
    int pool;       /* of its next start; -1 if that is not known, or the kernel has none */
    uint64_t pages; /* for that start, whether or not it is to have them */
    Pages mapped;
    bool wants_pages; /* it is to be served now */
    bool is_due;      /* it is ours, and runs or is to start */
    Reason skipped;   /* why it is not to be served */

    /* settle.c: what it has once the plan is carried out. */
    bool covered; /* the pool holds its next start's pages */
    Pages grant, promised;
    bool overdrawn;

    /* answers.c: what it is told. */
    Fit now;       /* with the pools as they are */
    Reason reason; /* why it is not covered, or else why its size is in doubt */
} Verdict;

typedef LIST_OF(Verdict) Verdicts;

/* To one of the intent's requests. */
typedef struct {
    int code; /* a negative errno, with `error`, if it is refused */
    Error error;
    const Verdict *cluster; /* NULL for an allocation by size */
    Fit fit;
} Reply;

static inline bool verdict_is_managed(const Verdict *verdict)
{
    return !verdict->consumer || verdict->consumer->is_managed;
}

static inline uint64_t verdict_page_bytes(const Verdict *verdict, const Host *host)
{
    return verdict->pool >= 0 ? host->pools[verdict->pool].page_bytes : verdict->size.memory.page_bytes;
}

/* It should be on the pool, and its running server is known to have started without. */
static inline bool verdict_fell_back(const Verdict *verdict)
{
    pid_t pid = verdict->record.fell_back.pid;

    return pid && verdict->wants_pages && pid == verdict->consumer->usage.pid &&
           (verdict->consumer->usage.ordinary_bytes || !verdict->consumer->usage.visible);
}

/* It should have pages, and does not get them. */
static inline bool verdict_goes_without(const Verdict *verdict)
{
    if (verdict->wants_pages)
        return !verdict->covered;
    if (verdict->skipped.id == REASON_NO_PAGE_SIZE || verdict->skipped.id == REASON_NO_HUGETLB)
        return true;
    return verdict->is_due && verdict->size.sizing == SIZING_NONE;
}
