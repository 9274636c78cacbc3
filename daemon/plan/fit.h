/* Does it fit? The one answer to that, for the pools as they are and as they will be: rule 11. */
#pragma once

#include "plan/verdict.h"

/* What one consumer can count on. */
typedef struct {
    Pages held;         /* its grant as far as the pools hold it, or its whole need */
    uint64_t usable;    /* pages for its next start, with those that its restart frees */
    uint64_t unclaimed; /* available pages that are its own or no one's */
    bool covered;       /* `usable` is enough for its need */
} Cover;

/* Which pools, grants and needs a cover is about. */
typedef struct {
    Pages sizes;
    const Share *shares; /* the grants, one for each verdict; NULL for the verdicts' own */
    bool counts_dormant; /* clusters that do not start at boot have their needs too */
} CoverQuery;

/* A grant is only bookkeeping, since anyone can map a pool's free pages. This finds whose needs the pools can
 * really meet, all at once. One Cover for each verdict, to be freed. */
Cover *fit_cover(const Verdicts *verdicts, const Conditions *conditions, CoverQuery query);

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
