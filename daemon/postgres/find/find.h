/* Finding the clusters. */
#pragma once

#include "base/file.h"
#include "child/child.h"
#include "config/config.h"
#include "init/init.h"
#include "plan/consumer.h"
#include "plan/intent.h"
#include "plan/source_options.h"
#include "plan/state.h"
#include "postgres/find/process.h"

/* Where a cluster's files are, and whether it runs. */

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

/* From one service's files to the cluster that it starts, with which binary and which options. */

/* What its files say. That is its user's word. Unknown is "". */
typedef struct {
    bool is_no_server; /* on a closer look */
    bool asks;
    char data_directory[PATH_BYTES], conf[PATH_BYTES], binary[PATH_BYTES];
    Launch launch;
    Reason problem; /* with one, `data_directory` is a guess, and there is no more than that */
} Start;

typedef struct {
    Service service;
    Start start;
} Starter;

/* A Child's `run`, for a zeroed Start and a ServiceQuery. It begins as root, and goes on as the reader. */
void start_read(void *start, const void *query);

/* After that, with the Child's `error`. */
void start_sanitize(Start *start, int error);

/* The clusters of one look at the host, and what that look goes by. */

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

/* Which clusters there are: the discovered ones as the config amends them, and those that are asked for. */

/* Fills in a survey that has only its first part, sorted by name, and one match for each request. */
int survey_run(Survey *survey, const Intent *intent, const WhatIf *what_if, const Postmaster *postmasters,
               size_t count, Match *matches, Error *error);

/* The same for the one request's cluster alone, found by its record. The others count by their records. */
void survey_asked(Survey *survey, const Intent *intent, Match *match);

/* Where distributions keep clusters and their binaries. */

#define DEBIAN_CONF_ROOT "/etc/postgresql"

/* The patterns of the directories that hold a cluster's config, from 0 up; NULL after the last. */
const char *layout_pattern(size_t index);

/* "15/main" for /etc/postgresql/15/main, else NULL. */
const char *layout_debian_name(const char *directory);

/* "15/main" for the unit instance "15-main". Any other name stays as it is. */
Path layout_name_of_instance(const char *name);

/* Whether it is a package's place for a cluster that only a service is meant to start. */
bool layout_has_service(const char *data_directory);

/* The rest is for a child that has become the owner. */

/* The Debian config that names this data directory. */
bool layout_find_debian_conf(const char *data_directory, char ret[PATH_BYTES]);

/* For version 0, the newest that is installed. */
bool layout_find_binary(const char *data_directory, unsigned version, char ret[PATH_BYTES]);

/* What Debian's start.conf says of starting at boot. */
Dormancy layout_dormancy(const Location *location);

/* From whatever is known of a cluster to its data directory, config, binary and postmaster. */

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

/* Which cluster each request is about, and whether its caller may ask that. */

/* The units that are asked about, for units_read(). */
Words requests_list_units(const Survey *survey, const Intent *intent);

/* Makes each asked directory one of the clusters, where its caller may have it looked at. `directories` gets
 * one for each request: as the clusters spell it, or "". Refusals go to `matches`. */
void requests_add_directories(Survey *survey, const Intent *intent, Words *directories, Match *matches);

/* Once the survey is whole. A match's `consumer` is an index in the survey's clusters. */
void requests_match(const Survey *survey, const Intent *intent, const Words *directories, Match *matches);

/* Root, [discovery] users, and the owners of configured clusters. */
bool may_reserve(const Survey *survey, uid_t uid);

/* The remembered cluster that a request names; or NULL. */
const Record *requests_find_record(const Survey *survey, const Request *request);

/* Marks the cluster of `plan --cluster`, which is named as in a request. -EINVAL if there is none. */
int requests_imagine(Survey *survey, const char *name, Error *error);

/* What the init system starts: each cluster's next start, and whether one is due. */

/* Fills in survey->starters. `wanted` may name instances that no file does; with `only_wanted`, no other
 * service is read. */
void units_read(Survey *survey, const Words *wanted, bool only_wanted);

/* Whether all of them could be read. */
bool units_are_seen(const Survey *survey);

/* The data directory that the unit of that name or alias surely starts; or NULL. */
const char *units_find_directory(const Survey *survey, const char *name);

/* For a cluster that has just been found. */
void units_amend(const Survey *survey, Cluster *cluster);

/* Once their clusters have been looked for: adds what is wrong with the enabled services to the survey. */
void units_note_problems(Survey *survey);

/* Appends the enabled units to the consumers' own. */
void units_describe(const Survey *survey, Consumers *consumers);

/* Which remembered clusters have been deleted, as opposed to unmounted or out of sight: rule 7. */

/* Their data directories. Each does not exist, and its path is on the mount where it was last seen. */
Words gone_find(const Survey *survey);

/* A Cluster in the planner's terms, and what a person should know of how it was found. */

/* All but its size, its usage, and what depends on its record. */
Consumer describe_cluster(const Survey *survey, const Cluster *cluster);

/* Why it gets no pages even if it asks. `record` may be NULL. */
Reason describe_exclusion(const Cluster *cluster, const Record *record);

/* A cluster may be planned for before it exists, but a typo looks just the same. `consumers` are sized, and
 * follow the survey's clusters. */
void describe_likely_typos(const Survey *survey, const Consumer *consumers, Words *warnings);

/* Adds a problem for each running server that turned out to be no cluster's. */
void describe_unplaced_servers(const Survey *survey, Reasons *problems);
