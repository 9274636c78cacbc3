/* Lists the directories in which distributions keep clusters, without entering one. */
#pragma once

#include "child/child.h"
#include "plan/reason.h"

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
