/* Asks a server binary for the size of its segment. It is started on a scratch directory with shared memory
 * refused, and says in its error how much it wanted. For a child that has become the owner.
 * `postgres -C` would take the real postmaster.pid, and can break a start at that moment. It also needs a
 * stopped server of 15 or later, and counts one page too many where the segment is a whole number of them. */
#pragma once

#include "base/clock.h"
#include "base/file.h"
#include "postgres/conf/settings.h"

#define PROBE_USEC SECONDS(10)

typedef struct {
    const char *binary;
    unsigned version;
    const char *data_directory; /* NULL: not created yet */
    const char *conf;           /* NULL: only `options` */
    const Settings *options;
    uint64_t deadline_usec;   /* PROBE_USEC from its start, for all that it runs */
    const char *library_path; /* LD_LIBRARY_PATH, or NULL */
} Probe;

/* With `ret_bare_bytes`, a second server beside the first gives the size with no preloaded libraries, or 0.
 * -EINVAL, with PostgreSQL's own message, if it refuses its settings. */
int probe_segment(const Probe *probe, uint64_t *ret_bytes, uint64_t *ret_bare_bytes, Error *error);

/* The major version that the binary prints. */
int probe_version(const Probe *probe, unsigned *ret, Error *error);

/* The pg_resetwal beside a server, which the probe runs for a cluster that is not created yet. */
Path probe_reset_tool(const char *binary);
