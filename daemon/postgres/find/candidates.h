/* Turns candidates (a process, a layout, a unit, a memory, a section) into clusters, each counted once.
 */
#pragma once

#include "postgres/find/cluster.h"

typedef enum {
    KEEP_ALWAYS,
    KEEP_IF_RUNNING,
    KEEP_IF_HAS_FILES,
    KEEP_IF_EXISTS,
    KEEP_IF_SAME_OWNER,
    KEEP_IF_HAS_OWN_FILES,
} Keep;

typedef struct {
    Cluster cluster; /* what is known; afterwards, what was found */
    bool has_owner;
    Keep keep; /* one that cannot be looked at is kept whatever this says */

    bool is_kept;
    size_t index; /* of the cluster that it is, new or known already, if it is kept */
} Candidate;

typedef LIST_OF(Candidate) Candidates;

void candidates_free(Candidates *candidates);

/* For those that have no owner yet. */
void candidates_find_owners(Survey *survey, Candidates *candidates);

/* Finds their owners, looks at them side by side, and adds them to the survey in their order. */
void candidates_add(Survey *survey, Candidates *candidates);
