/* Does it fit? The one answer to that, for the pools as they are and as they will be: rule 11. */
#pragma once

#include "plan/demand.h"
#include "plan/verdict.h"

/* What one demand can count on. */
typedef struct {
    uint64_t usable;    /* pages for its next start, with those that its restart frees */
    uint64_t unclaimed; /* available pages that are its own or no one's */
    bool covered;       /* `usable` is enough for its need */
} Cover;

/* A grant is only bookkeeping; this finds whose need pools of these sizes can meet, all at once. Each
 * demand's `held` is its grant, and `others` what is in use by anything else. One Cover each, to be freed. */
Cover *fit_cover(const Host *host, const Pages *sizes, const Pages *others, Demand *demands, size_t count);

/* An allocation, and what binds the process that makes it. */
typedef struct {
    size_t pool;
    uint64_t pages;
    uint64_t own_pages; /* mapped now, and freed before it allocates */
    Cover cover;
    const CgroupLimit *cgroup; /* or NULL */
    NodeSet nodes;             /* 0: all */
} Attempt;

Fit fit_attempt(const Host *host, const Attempt *attempt);

/* For a request by size, which can count on what is not granted to a cluster or to another user. */
Fit fit_request(const Host *host, const State *state, const Request *request);
