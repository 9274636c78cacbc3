/* Where a cluster's files are, and whether it runs. */
#pragma once

#include "plan/consumer.h"

/* Why a stopped cluster is known not to start at boot. */
typedef enum {
    AWAKE,
    DORMANT_START_CONF,
    DORMANT_UNIT,
    DORMANT_NO_UNIT,
    DORMANT_UPGRADED
} Dormancy;

/* The part that it had in a pg_upgrade, if that was its last start. */
typedef enum {
    UPGRADE_NONE,
    UPGRADE_SOURCE,
    UPGRADE_TARGET
} UpgradeRole;

/* How a service starts it. */
typedef struct {
    bool is_known, is_enabled;
    char arguments[2 * PATH_BYTES]; /* the server's, as for words_split() */
    char place[PATH_BYTES];         /* "file:line" */
    char library_path[PATH_BYTES];  /* LD_LIBRARY_PATH */
    Reason distrust;                /* rule 10, for the files that say all this */
} Launch;

/* What is known goes in; locate.c fills in the rest. Unknown is "" or 0. */
typedef struct {
    char data_directory[PATH_BYTES];
    char conf[PATH_BYTES];
    char binary[PATH_BYTES];
    unsigned version;
    Usage usage; /* a pid that goes in is a postmaster to start from */

    int problem; /* a negative errno: why that postmaster is no cluster, or its files cannot be read */
    char closed_directory[PATH_BYTES]; /* the one above them that keeps the owner out, if that is why */
    bool has_files;                    /* something of a cluster is there, or may be */
    bool exists;                       /* initdb has been run there */
    bool has_conf;
    bool has_other_owner; /* the data directory is neither the owner's nor root's */
    bool postponed;       /* not looked at: not mounted yet, or on the network */
    bool patroni;
    bool started_this_boot;
    Dormancy dormancy;
    UpgradeRole upgrade_role;
    uint64_t last_start_usec; /* by the wall clock */
    uint64_t inode;           /* of the data directory, with its device: it outlasts a rename */
    Launch launch;            /* from units.c */
} Location;

/* The path that stands for it in messages. */
static inline const char *location_path(const Location *location)
{
    return location->data_directory[0] ? location->data_directory : location->conf;
}
