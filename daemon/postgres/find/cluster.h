/* The clusters of one look at the host, and what that look goes by. */
#pragma once

#include "child/child.h"
#include "config/config.h"
#include "plan/state.h"
#include "postgres/find/location.h"
#include "postgres/find/process.h"
#include "postgres/find/start.h"

typedef struct {
    char name[PATH_BYTES];
    Owner owner;
    bool owner_is_guess; /* its files are root's, or not there yet */
    bool is_stranger;    /* found as a process of no [discovery] user */
    bool debian, takes_unnamed;
    bool configured;      /* by a section, or by the keys before any */
    bool ours;            /* configured, or it belongs to one of [discovery] users */
    bool is_imagined;     /* the flags of `plan` are about it */
    ClusterConfig config; /* borrows its strings */
    Location location;
} Cluster;

typedef struct {
    /* What it goes by. */
    const Config *config;
    const State *state;
    Inheritance inheritance;
    uint64_t patience_usec; /* for each child */
    bool skips_late_paths;  /* early in a boot: leaves alone what path_is_at_hand() refuses */
    bool reads_as_root;     /* files that root points `plan` at, and that only root can write */

    /* What it has found. */
    LIST_OF(Starter) starters;
    int units_error; /* a negative errno: why some of those may be missing */
    bool patroni_is_enabled;
    LIST_OF(Cluster) clusters;
    LIST_OF(Postmaster) contained; /* servers in containers */
    LIST_OF(pid_t) unplaced; /* postmasters of ours whose data directory could not be learnt from them */
    Reasons problems;
    Words warnings;
    bool was_late; /* some child ran out of patience */
} Survey;

static inline bool cluster_is_managed(const Cluster *cluster)
{
    return cluster->ours && cluster->config.enabled;
}

/* Each is NULL if there is none. Anyone can claim a directory, so of several, the one that is ours. */
Cluster *survey_find_name(const Survey *survey, const char *name);
Cluster *survey_find_directory(const Survey *survey, const char *directory, uid_t preferred_uid);

void survey_remove(Survey *survey, Cluster *cluster);
void survey_free(Survey *survey);

bool is_discovery_user(const Config *config, uid_t uid);

/* Who reads and runs what is root's or not there yet: the first of [discovery] users, or else nobody. */
Owner default_owner(const Config *config);
