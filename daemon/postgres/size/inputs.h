/* All that the size of a cluster's next start depends on. For a child that has become the owner. */
#pragma once

#include "postgres/conf/settings.h"
#include "postgres/find/location.h"

typedef struct {
    const Location *location;
    uid_t uid;            /* the owner's */
    const Words *options; /* hugekeep.conf's */
    const char *options_place;
    uint64_t least_shared_buffers_bytes;
    const char *least_place;
    const Words *what_if;                  /* NAME=VALUE, over all else */
    const char *named_binary, *named_conf; /* by root's config or the caller, who vouch for them; or NULL */
    const char *named_directory;           /* as they spell it, links and all; only an absolute one counts */
    bool keeps_least;                      /* over those too */
    bool may_run_binary;
    bool split_extensions;
    Owner default_owner;        /* runs the binary where the files are root's */
    uint64_t known_fingerprint; /* with this one, nothing is run; 0 for none */
    uint64_t known_bytes;       /* what it was last known to need on huge pages, or 0 */
} SizeQuery;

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
