/* What is remembered from one plan to the next: grants, last good sizes, and what to restore. */
#pragma once

#include "plan/consumer.h"
#include "plan/intent.h"

/* How a pool's nr_overcommit_hugepages divides into the administrator's part and our allowance. */
typedef struct {
    uint64_t theirs; /* the administrator's */
    /* Our allowance, on top of that. The two differ only while it is being written. If the kernel's value is
     * outside that range, the administrator has set a new one. */
    uint64_t least, most;
    uint64_t opened; /* the largest allowance since the last plan, so the most that others can have gained */
    /* When a cluster's file changes, its need is unknown until the next look. If this is set, the allowance
     * is then raised at once to all the room that the limits leave. */
    bool opens_at_change;
    bool is_refused; /* by the kernel, as older ones do for pages of 1GB; each new daemon tries once */
} AllowanceLedger;

/* Which of a pool's pages are not hugekeep's. All zero before the first plan of a boot.
 *
 * Say that another user maps 30 pages while 21 are allowed on demand. `others` is then 30, and the other four
 * counts are 21. `gained` is 0 again once the pool has been raised by 21. At the next `apply`, `accepted`
 * becomes 30 and `taken` 0. `let_in` stays 21 until the pages are unmapped. */
typedef struct {
    bool known;
    uint64_t baseline; /* the size that the pool would have without hugekeep */
    /* The range of sizes that our own writes can have left. The two differ only while the pool is being
     * resized. A size outside the range was set by someone else, and is the new baseline. */
    uint64_t floor, ceiling;

    uint64_t others;   /* pages in use by anything but the consumers */
    uint64_t accepted; /* of `others`, those for which the pool is made larger */
    uint64_t
        let_in; /* of `accepted`, those that only hugekeep made room for: they go on top of the baseline */
    uint64_t taken;  /* of `accepted`, those mapped by our allowance since the last request: they reduce it */
    uint64_t gained; /* of `taken`, those for which the pool has not been raised yet */
    /* The kernel takes all pages on demand from one NUMA node, so the next `apply` spreads the pool again. It
     * does not once a server or a caller has been bound to some nodes, whose pages must stay there. */
    bool has_demand_pages, has_bound_user;
    AllowanceLedger allowance;
} Ledger;

/* A start that is not wholly on the pool, and the pool as it was when that start was first seen. */
typedef struct {
    pid_t pid;         /* 0 if there is none */
    uint64_t time_sec; /* by the wall clock */
    uint64_t pages, available;
    ReasonId id; /* why it fell back; with REASON_NOT_SEEN, `available` is not known */
    char cause[256];
    bool is_logged;
} FellBack;

/* What is remembered of one consumer. */
typedef struct {
    Identity identity;
    /* The last size that could be used. Its `problem` and `fingerprint` are those of the latest try at
     * sizing, even if that failed. */
    Size size;
    bool existed; /* it was sized with its data there */
    bool ran, ran_last_boot;
    Pages promised; /* the need with which it was last served: it keeps that against a neighbour's growth */

    /* The rest is forgotten at a reboot. */
    Pages grant; /* its share of the pools, which is never less than what it has mapped */
    Pages mapped;
    Pages unneeded;         /* of the grant: what goes back after `return_after` */
    uint64_t unneeded_usec; /* since when; 0 while there is nothing to give back */
    pid_t pid;
    uint64_t good_fingerprint; /* of the last exact size */
    uint64_t sized_usec;       /* when the look began that gave `size` */
    uint64_t retry_usec;       /* when a probe that failed is worth another try */
    uint64_t until_usec; /* an allocation ends then, and a cluster that asked stops counting as starting */
    bool released;
    bool dormant; /* it was dormant when it could last be seen */
    ReasonId shortfall;
    FellBack fell_back;
    uint64_t logged_problem; /* a hash of the last sizing problem in the log */
} Record;

typedef struct {
    KnobValue original; /* the last value that hugekeep did not write, to be put back */
    KnobValue written;
} KnobHistory;

typedef struct {
    LIST_OF(Record) records;
    Ledger ledgers[POOLS_MAX];
    KnobHistory knobs[KNOB_COUNT];
    Pages in_use;          /* the pages that were in use when this was saved */
    uint64_t applied_usec; /* when the config of the last `apply` was read */
    uint64_t changed_usec; /* when files changed that the daemon has not looked at since; or 0 */
    uint64_t logged_trial; /* under `observe = yes`: a hash of what the log last said would be done */
    bool has_account;      /* something has been saved in this boot */
} State;

State state_copy(const State *state);
void state_free(State *state);

/* Whether any remembered server has run in this boot. */
bool state_any_has_run(const State *state);

bool state_has_allowance(const State *state);

typedef struct {
    const Record *record; /* NULL for a consumer that is new, or not managed */
    /* The record is another cluster's, to which the keys before any [section] of hugekeep.conf used to apply.
     * They now apply to this consumer, so it takes over the grant and the promise, but not the size. */
    bool grant_only;
} Pairing;

/* Which record is whose: one Pairing for each consumer, to be freed. */
Pairing *state_pair(const State *state, const Consumer *consumers, size_t count);
