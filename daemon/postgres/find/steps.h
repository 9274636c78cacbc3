/* The steps of a look, for this folder alone. */
#pragma once

#include "child/child.h"
#include "plan/reason.h"
#include "plan/source_options.h"
#include "postgres/find/find.h"
#include "postgres/find/process.h"

/* Turns candidates (a process, a layout, a unit, a memory, a section) into clusters, each counted once.
 */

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

/* Lists the directories in which distributions keep clusters, without entering one. */

typedef struct {
    Owner reader;          /* who lists a directory of root's */
    bool skips_late_paths; /* early in a boot: leaves alone what path_is_at_hand() refuses */
    uint64_t patience_usec;
} ScanQuery;

typedef struct {
    Words directories; /* each may hold a cluster's config */
    Words unseen;      /* directories below which nothing could be listed */
    Reasons problems;  /* the same, in words */
    bool was_late;
} Scan;

Scan scan_layouts(const ScanQuery *query, Inheritance inheritance);
void scan_free(Scan *scan);

/* For a directory that the cluster's owner cannot get into. */
Reason scan_closed_directory(const char *directory, const char *user);

/* Finds the clusters that no config names: those that run, those in a distribution's layout, those that
 * a service starts, and remembered ones. */

void discover(Survey *survey, const Postmaster *postmasters, size_t count);

/* Only that remembered cluster, under the name that it had. False if its directory has a new owner. */
bool discover_again(Survey *survey, const Record *record);

/* What hugekeep.conf and the flags of `plan` say of clusters: which they add, and which they amend. */

/* The [cluster NAME] sections. */
void sections_add_named(Survey *survey);

/* The keys before any section, which describe the host's one cluster. If it has several, that is -EINVAL
 * where `is_strict`, and else one of the survey's problems. */
int sections_add_unnamed(Survey *survey, bool is_strict, Error *error);

/* The one cluster that the flags describe, in place of all others. */
int sections_add_what_if(Survey *survey, const WhatIf *what_if, Error *error);

/* For a cluster that is looked at alone: applies the sections that are about it. */
void sections_amend(const Config *config, Cluster *cluster, const WhatIf *what_if);
