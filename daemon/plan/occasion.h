/* Why a plan is made, and what that allows it to do. occasion.c is the table; no other code asks which
 * occasion it is. */
#pragma once

#include <stdbool.h>

/* How far the pools may grow. */
typedef enum {
    GROW_NEVER,
    GROW_SURPLUS, /* only by making surplus pages permanent, which costs no memory */
    GROW_GENTLY,  /* no one has asked, so it also leaves a quarter of RAM available (rule 7) */
    GROW_FREELY,  /* someone has asked: up to the limits */
} Growth;

/* Whose grants are cut down to what they need now. */
typedef enum {
    REVIEW_ASKED, /* those that a request names, if any */
    REVIEW_ALL,
} Review;

typedef struct {
    const char *name; /* for the log */
    Growth growth;
    Review review;
    bool may_allow;    /* it may leave an allowance open */
    bool writes;       /* else the plan is only shown */
    bool serves_needs; /* the clusters are sized; else grants are only kept or given back */
    bool sets_knobs;

    /* Flags that only one or two occasions have. */
    bool is_status; /* it tells how things stand now, and not what they would become */
    /* The daemon's first plan. At a boot it does all that `apply` does. If some server has started already,
     * it is narrowed to GROW_GENTLY and REVIEW_ASKED. */
    bool is_daemon_start;
    bool reserves;    /* its requests are to get pages */
    bool adds_on_top; /* its allocation gets new pages, and takes none that the pool has */
    bool releases;    /* the grants that it reviews are given up, and so are the caller's allocations */
    /* Its only purpose is to close the allowances, so the pass ends at once if none is open. */
    bool only_withdraws;
    bool is_urgent;    /* it races a server's start: no cluster is looked at, and only allowances rise */
    bool notes_change; /* some cluster's files have changed */
    /* No OCCASION_* constant has this. plan.c sets it for the daemon's passes under `observe = yes`. */
    bool only_observes;
} Occasion;

extern const Occasion OCCASION_APPLY;       /* the apply command, the Apply method, a reload */
extern const Occasion OCCASION_PLAN;        /* what APPLY would do */
extern const Occasion OCCASION_LOOK;        /* a status, or the answer to a question */
extern const Occasion OCCASION_START;       /* the daemon's first plan */
extern const Occasion OCCASION_FOLLOW;      /* the daemon has noticed a change */
extern const Occasion OCCASION_RESERVE;     /* clusters or allocations ask for their pages */
extern const Occasion OCCASION_CHANGED;     /* a cluster's file has just changed */
extern const Occasion OCCASION_LOWERED;     /* a pool may just have been lowered */
extern const Occasion OCCASION_STOP;        /* the daemon stops */
extern const Occasion OCCASION_BORROW;      /* `bench` needs pages, and no daemon runs */
extern const Occasion OCCASION_RELEASE_ONE; /* one cluster's pages go back, or those that were borrowed */
extern const Occasion OCCASION_RELEASE;     /* everything goes back */

/* A "whole plan" is one that serves every need and cuts every grant down to its need, as `apply` does. */
static inline bool occasion_is_whole_plan(const Occasion *occasion)
{
    return occasion->serves_needs && occasion->review == REVIEW_ALL;
}
