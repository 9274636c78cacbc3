/* Which clusters the host has, where their files are, and whether they run.
 *
 * Running servers, the distributions' layouts (layouts.c), units, records, the config's sections and requests
 * each give candidates. A child looks at each candidate as its owner (candidates.c, locate.c), and those that
 * prove to be the same cluster count once. look_run() in look.c has the order. */
#pragma once

#include "base/clock.h"
#include "child/child.h"
#include "config/config.h"
#include "init/init.h"
#include "plan/intent.h"
#include "plan/source_options.h"
#include "plan/state.h"
#include "postgres/find/process.h"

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

/* Where a cluster's files are. What is known goes in; locate.c fills in the rest. Unknown is "" or 0. */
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
} Location;

/* The path that stands for it in messages. */
static inline const char *location_path(const Location *location)
{
    return location->data_directory[0] ? location->data_directory : location->conf;
}

/* How a unit starts its server, as its files say. That is the word of the unit's user. Unknown is "". */
typedef struct {
    bool is_no_server; /* once its variables are known, it proves to start none */
    bool is_guess;     /* it points to a data directory, but runs a program that hugekeep does not know */
    bool asks;         /* for its pages, before each start */
    char data_directory[PATH_BYTES], conf[PATH_BYTES], binary[PATH_BYTES];
    char arguments[2 * PATH_BYTES]; /* the server's, as for words_split() */
    char place[PATH_BYTES];         /* "file:line" */
    char library_path[PATH_BYTES];  /* LD_LIBRARY_PATH */
    Reason distrust;                /* rule 10, for the files that say all this */
    Reason problem; /* with one, `data_directory` is a guess, and there is no more than that */
} Start;

typedef struct {
    ListedUnit listed;
    Start start;
} ServerUnit;

typedef struct {
    char name[PATH_BYTES];
    Owner owner;
    bool owner_is_guess;    /* its files are root's, or not there yet */
    bool is_stranger;       /* found as a process of no [discovery] user */
    bool debian;            /* its config's directory gives it its name */
    bool takes_unnamed;     /* the keys before any section are its */
    bool configured;        /* by a section, or by the keys before any */
    bool ours;              /* configured, or it belongs to one of [discovery] users */
    bool is_imagined;       /* the flags of `plan` are about it */
    bool has_other_version; /* they give it a major version whose binary could not read its data */
    bool is_retired;        /* pg_upgrade has read it, and a later major has had an ordinary start since */
    bool is_start_unknown;  /* no enabled unit is seen to start it, but some unit gave no answer in time */
    ClusterConfig config;   /* borrows its strings */
    Location location;
    const ServerUnit *unit;     /* the one whose command line its next start will have; or NULL */
    const ServerUnit *found_by; /* the unit by which alone it was found; or NULL */
} Cluster;

static inline bool cluster_is_managed(const Cluster *cluster)
{
    return cluster->ours && cluster->config.enabled;
}

/* How long a child has to read a cluster's files. */
#define PATIENT_USEC SECONDS(5)
#define BRIEF_USEC SECONDS(2) /* while the pools are locked, or a client waits for the daemon's status */
#define HASTY_USEC MSEC(500)  /* while someone waits for another cluster */

/* One look at the host. */
typedef struct {
    /* What it goes by. */
    const Config *config;
    const WhatIf *what_if;
    const State *state;
    const Intent *intent;
    Inheritance inheritance;

    /* Who waits for what: see look_patience(). */
    Words awaited_paths;
    LIST_OF(pid_t) awaited_pids;
    bool was_late; /* some child ran out of patience */

    /* What it has found. */
    LIST_OF(Postmaster) postmasters;
    bool any_runs_on_host;         /* one of those is outside a container */
    LIST_OF(Postmaster) contained; /* those that are inside one */
    LIST_OF(pid_t) unplaced;       /* those of ours whose data directory could not be learnt from them */
    LIST_OF(ServerUnit) units;
    int units_error; /* a negative errno: why some of those may be missing */
    bool patroni_is_enabled;
    LIST_OF(Cluster) clusters; /* by name, once the look is over */
    Words gone; /* remembered data directories that are deleted, and not merely unmounted or out of sight */
    Reasons problems;
    Words warnings;
} Look;

/* Fills in a look that has only its first part, and one match for each request. A match's `consumer` is an
 * index in the look's clusters. */
int look_run(Look *look, Match *matches, Error *error);
void look_free(Look *look);

/* Reads each cluster's `usage` again. */
void look_observe(Look *look);

/* Whether Patroni runs for a member that is not among the clusters, as before a bootstrap or a clone ends. */
bool units_await_member(const Look *look);

/* Appends the enabled units to the consumers' own. */
void units_describe(const Look *look, Consumers *consumers);

bool is_discovery_user(const Config *config, uid_t uid);

/* Who reads and runs what is root's or not there yet: the first of [discovery] users, or else nobody. */
Owner default_owner(const Config *config);

/* Root, [discovery] users, and the owners of configured clusters. */
bool may_reserve(const Look *look, uid_t uid);

/* Refuses a request of a batch with -EAGAIN, so that it is asked again alone and holds up no one else. */
void request_defer(Match *match);

#define DEBIAN_CONF_ROOT "/etc/postgresql"

/* "15/main" for /etc/postgresql/15/main, else NULL. */
const char *layout_debian_name(const char *directory);

/* Whether that postgresql.conf is in such a directory. */
bool layout_is_debian_conf(const char *conf);

/* "15/main" for Debian's unit postgresql@15-main.service, and for its instance "15-main". Any other name
 * stays as it is. */
Path layout_name_of_instance(const char *name);

/* For the owner's child: the running server's arguments, or those in postmaster.opts; argv[0] first. */
int locate_last_arguments(const Location *location, Words *ret);
