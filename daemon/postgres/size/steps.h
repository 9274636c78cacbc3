/* What the files of this folder share. All but size_sanitize() is for a child that has become the owner. */
#pragma once

#include "postgres/conf/settings.h"
#include "postgres/find/find.h"

typedef struct {
    const Cluster *cluster;
    const WhatIf *what_if;
    bool may_run_binary;
    bool split_extensions;      /* also learn what the preloaded libraries take */
    Owner default_owner;        /* runs the binary where the files are root's */
    uint64_t known_fingerprint; /* with this one, nothing is run; 0 for none */
    uint64_t known_bytes;       /* what it was last known to need on huge pages, or 0 */
} SizeQuery;

/* inputs.c: all that the size of a cluster's next start depends on. */

/* Starts zeroed. */
typedef struct {
    Settings files, options;
    Settings all; /* both, the options last */
    bool uses_conf;
    bool has_passing_options;
    MemorySettings memory;
    uint64_t wal_segment_bytes; /* 0 if it is not known */
} SizeInputs;

/* What was read before a refusal stays in `inputs`. -EACCES and -E2BIG are ours to blame, not the config's.
 */
int inputs_read(const SizeQuery *query, SizeInputs *inputs, Error *error);
void inputs_free(SizeInputs *inputs);

/* Changes when any of it does. Never 0, and fits a JSON integer. */
uint64_t inputs_fingerprint(const Location *location, const SizeInputs *inputs);

/* Rule 10, for all that the probe runs or loads, and each file that has a say in that. */
Reason inputs_check_trust(const SizeQuery *query, const SizeInputs *inputs);

/* options.c: the command line of a cluster's next start. */

/* Appends what the next start will be given. `files` is what its config files set, and `known_bytes` the size
 * that it was last known to need on huge pages, or 0. `ret_passing` is set if the running server's own
 * options are left out, as those of a rescue start. */
int options_next_start(const Cluster *cluster, const Settings *files, uint64_t known_bytes, Settings *options,
                       bool *ret_passing, Error *error);

/* The absolute directories of the server's LD_LIBRARY_PATH, or NULL. In the probe, a relative one would lead
 * from the scratch directory to a place that anyone can write to. */
char *options_library_path(const Cluster *cluster);

/* Appends the files that the functions above read or look for. */
void options_add_files(const Location *location, Words *paths);

/* probe.c: the exact size, from the server's own binary. */

#define PROBE_USEC SECONDS(10)

typedef struct {
    const char *binary;
    unsigned version;
    const char *data_directory; /* NULL: not created yet */
    const char *conf;           /* NULL: only `options` */
    const Settings *options;
    uint64_t deadline_usec;   /* PROBE_USEC from its start, for all that it runs */
    const char *library_path; /* LD_LIBRARY_PATH, or NULL */
    bool tries_huge_sysv;     /* with huge_pages = on and shared_memory_type = sysv, which gives no size */
} Probe;

/* With `ret_bare_bytes`, a second server beside the first gives the size with no preloaded libraries, or 0.
 * -EINVAL, with PostgreSQL's own message, if it refuses its settings. */
int probe_segment(const Probe *probe, uint64_t *ret_bytes, uint64_t *ret_bare_bytes, Error *error);

/* The major version that the binary prints. */
int probe_version(const Probe *probe, unsigned *ret, Error *error);

/* The pg_resetwal beside a server, which the probe runs for a cluster that is not created yet. */
Path probe_reset_tool(const char *binary);

/* segment.c */

/* A Child's `run`, for a zeroed Size and a SizeQuery. */
void size_as_owner(void *size, const void *query);

/* After that, with the Child's `error`. */
void size_sanitize(Size *size, const SizeQuery *query, int error);

/* A Child's `run`, for the Location of a cluster whose data is away: only has the daemon told of changes. */
void watch_as_owner(void *nothing, const void *location);
