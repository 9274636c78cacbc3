/* What the files of this folder share with each other. */
#pragma once

#include "postgres/find/find.h"

/* look.c */

/* How long a child has. `is_awaited` if it is at the very cluster that a request waits for. */
uint64_t look_patience(const Look *look, bool is_awaited);

/* children_run(), which also notes whether one was late. */
void look_run_children(Look *look, Child *children, size_t count);

/* Each is NULL if there is none. Anyone's server can name any directory, so of several, the one of ours. */
Cluster *look_find_name(const Look *look, const char *name);
Cluster *look_find_directory(const Look *look, const char *directory, uid_t preferred_uid);

/* candidates.c */

typedef enum {
    KEEP_ALWAYS,
    KEEP_IF_RUNNING,
    KEEP_IF_HAS_FILES,
    KEEP_IF_EXISTS,
    KEEP_IF_SAME_OWNER,
    KEEP_IF_HAS_OWN_FILES,
    KEEP_IF_HAS_OWN_DATA,
} Keep;

typedef struct {
    Cluster cluster;    /* what is known; afterwards, what was found */
    bool has_owner;     /* else its paths tell whose it is */
    uid_t required_uid; /* unless this is 0, it is refused if its paths are anyone else's */
    Keep keep;          /* one that cannot be looked at is kept whatever this says */
    size_t origin;      /* for the caller: the index of the process, section or request that it came from */

    bool is_refused, is_kept;
    size_t index; /* of the cluster that it is, new or known already, if it is kept */
} Candidate;

typedef LIST_OF(Candidate) Candidates;

void candidates_free(Candidates *candidates);

/* Looks at them side by side, and adds them to the look's clusters in their order. */
void candidates_add(Look *look, Candidates *candidates);

/* locate.c */

/* For a child that has become the cluster's owner. */
void locate_as_owner(Location *location, const Cluster *cluster);

/* After that, with the Child's `error`. */
void location_sanitize(Location *location, int error);

/* layouts.c */

/* Lists the directories in which distributions keep clusters, without entering one. Each that it appends to
 * `directories` may hold a cluster's config. Below each that it appends to `unseen`, nothing could be listed,
 * which is also one of the look's problems. */
void layouts_scan(Look *look, Words *directories, Words *unseen);

/* For a directory that the cluster's owner cannot get into. */
Reason closed_directory_problem(const char *directory, const char *user);

/* Whether it is a place where some distribution keeps a cluster. */
bool layout_names(const char *data_directory);

/* Whether it is a package's place for a cluster that only a unit or an init script is meant to start. */
bool layout_has_unit(const char *data_directory);

/* The Debian config that names this data directory. For the owner's child. */
bool layout_find_debian_conf(const char *data_directory, char ret[PATH_BYTES]);

/* What Debian's start.conf says of starting at boot. For the owner's child. */
Dormancy layout_dormancy(const Location *location);

/* For version 0, the newest that is installed. */
bool layout_find_binary(const char *data_directory, unsigned version, char ret[PATH_BYTES]);

/* start.c */

/* A Child's `run`, for a zeroed Start and a ListedUnit. It begins as root, and goes on as the reader. */
void start_read(void *start, const void *unit);

/* After that, with the Child's `error`. */
void start_sanitize(Start *start, int error);

/* units.c */

/* Fills in the look's units. `asked` has those that requests name; an instance may have no file. */
void units_read(Look *look, const Words *asked);

/* Whether all of them could be read. */
bool units_are_seen(const Look *look);

/* The data directory that the unit of that name or alias surely starts; or NULL. */
const char *units_find_directory(const Look *look, const char *name);

/* Whether some unit starts the cluster, or one that could not be read may do so. */
bool units_may_name(const Look *look, const Cluster *cluster);

/* Gives a cluster that has just been found its unit, and what that says of its next start. */
void units_amend(const Look *look, Cluster *cluster);

/* Once their clusters have been looked for: adds what is wrong with the enabled units to the look. */
void units_note_problems(Look *look);

/* discover.c */

/* Adds the clusters that run, are in a layout, are started by a unit, or are remembered. */
void discover(Look *look);

/* Once all clusters are found: fills in the look's `gone`, and takes out those that nothing names (rule 7).
 */
void discover_gone(Look *look);

/* sections.c */

/* The [cluster NAME] sections. */
void sections_add_named(Look *look);

/* The keys before any section, which describe the host's one cluster. If it has several, that is -EINVAL
 * where `is_strict`, and else one of the look's problems. */
int sections_add_unnamed(Look *look, bool is_strict, Error *error);

/* Makes this the cluster that the flags of `plan` are about, with the version that they give it. */
void sections_imagine(Cluster *cluster, const WhatIf *what_if);

/* The one cluster that the flags of `plan` describe, in place of all others. */
int sections_add_what_if(Look *look, Error *error);

/* requests.c */

/* The units that are asked about, for units_read(). */
Words requests_list_units(const Look *look);

/* Once the units are read: fills in the look's awaited paths and pids. */
void requests_note_awaited(Look *look);

/* Makes each asked directory one of the clusters, where its caller may have it looked at. `directories` gets
 * one for each request: as the clusters spell it, or "". Refusals go to `matches`. */
void requests_add_directories(Look *look, Words *directories, Match *matches);

/* Once all clusters are found. */
void requests_match(const Look *look, const Words *directories, Match *matches);

/* Marks the cluster of `plan --cluster`, which is named as in a request. -EINVAL if there is none. */
int requests_imagine(Look *look, const char *name, Error *error);
