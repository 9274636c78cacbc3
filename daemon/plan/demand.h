/* A consumer in pages: what it asks of the pools, and what it gets. The arithmetic knows nothing else. */
#pragma once

#include "plan/consumer.h"

/* What becomes of its last grant. */
typedef enum {
    GRANT_REVIEWED, /* replaced by the need; kept only where the need cannot be met */
    GRANT_SPARE,    /* kept if nothing else needs the room */
    GRANT_KEPT,   /* what it needs of it is safe; the rest is kept if no cluster or reserve needs the room */
    GRANT_PINNED, /* kept ahead of all growth */
    GRANT_LIVE,   /* kept whatever the limits: its server runs, and is about to map it */
} GrantRule;

typedef struct {
    ConsumerKind kind;
    const char *name;
    size_t pool;    /* of its next start */
    uint64_t pages; /* what that needs, if it is to be served; else 0 */
    Pages mapped;   /* in use by it now */
    Pages had;      /* its last grant */
    Pages promised;
    GrantRule rule;
    bool running, starting, on_small_pages;
    bool takes_part;  /* of its need, where it cannot have the whole */
    bool was_refused; /* by the kernel, for this same need */
    int priority;
    unsigned version;

    /* What admit_demands() gives it. */
    Pages held;          /* its share of the targets */
    ReasonId shortfall;  /* why that is less than `pages` */
    uint64_t room_bytes; /* what the limit in its way would have left for it */
    bool has_had_turn;
} Demand;

/* Its share holds all that it needs. */
static inline bool demand_is_served(const Demand *demand)
{
    return demand->held.in[demand->pool] >= demand->pages;
}

/* Pointers to the demands, in the order in which they are served (rule 2). To be freed. */
Demand **demands_rank(Demand *demands, size_t count);

/* Where a limit is in its way, how many pages it needs beyond what that leaves; else its whole need. */
static inline uint64_t demand_lacks_within_limits(const Demand *demand, const Host *host)
{
    if (demand->shortfall == REASON_NONE)
        return demand->pages;
    return size_sub(demand->pages, demand->room_bytes / host->pools[demand->pool].page_bytes);
}
