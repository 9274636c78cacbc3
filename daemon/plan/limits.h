/* How large the pools are for a sum of grants, and whether they may be: rules 4, 5 and 7. */
#pragma once

#include "plan/demand.h"
#include "plan/intent.h"
#include "plan/state.h"

/* What holds for every demand of one plan. */
typedef struct {
    const Host *host;
    const Policy *policy;
    Mandate mandate;
    Outcome outcome;
    Pages others; /* in use by anything but the demands */
    Ledger ledgers[POOLS_MAX];
    bool had_allowance[POOLS_MAX]; /* so surplus pages may be a stranger's, taken from it */
    Pages others_kept;             /* of `others`, what the targets allow for */
    Pages in_use_kept;             /* of all that is in use, what is to be permanent */
} Conditions;

/* Brings the remembered ledgers up to date with the pools as they are. */
Conditions conditions_make(const Host *host, const Intent *intent, Mandate mandate, const Ledger *ledgers,
                           const Pages *others);

/* The grants so far, by ConsumerKind. */
typedef struct {
    Pages of[CONSUMER_ALLOCATION + 1];
} Tally;

/* What the pools are to be set to for these grants. */
Pages limits_targets(const Conditions *conditions, const Tally *tally);

typedef struct {
    ReasonId id;           /* REASON_NONE if nothing is in the way */
    uint64_t excess_bytes; /* by how much the pools would be too large */
} Obstacle;

/* What forbids raising the targets from `before` to `after` for this demand. `is_new` tells a next start's
 * need from a grant that is only kept. */
Obstacle limits_obstacle(const Conditions *conditions, const Demand *demand, bool is_new, const Pages *before,
                         const Pages *after);

/* The size of all pools together that rule 4 allows. */
uint64_t limits_allowed_bytes(const Conditions *conditions);

/* By how much rule 4 lets the pools grow from their present size. */
uint64_t limits_room_bytes(const Conditions *conditions);

/* The reason for a growth that stopped so. */
ReasonId reason_of_stop(Stop stop);
