/* From whatever is known of a cluster to its data directory, config, binary and postmaster. */
#pragma once

#include "child/child.h"
#include "postgres/find/location.h"

typedef struct {
    uid_t uid;             /* the owner's */
    bool is_stranger;      /* all of a stranger's places count as one */
    bool skips_late_paths; /* early in a boot: leaves alone what path_is_at_hand() refuses */
} LocateQuery;

/* A Child's `run`, for a Location and a LocateQuery. */
void locate_as_owner(void *location, const void *query);

/* The same, for location->usage alone. */
void observe_as_owner(void *location, const void *query);

/* For one that has been in a child's hands. */
void launch_sanitize(Launch *launch);

/* After either, with the Child's `error`. */
void location_sanitize(Location *location, int error);

/* The running server's arguments, or those in postmaster.opts; argv[0] first. */
int locate_last_arguments(const Location *location, Words *ret);
