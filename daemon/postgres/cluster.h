/* Where a cluster is, whether it runs, and what its next start needs. */
#pragma once

#include "base/clock.h"
#include "postgres/process.h"
#include "postgres/settings.h"

/* Why a stopped cluster is known not to start at boot. */
typedef enum {
    AWAKE,
    DORMANT_START_CONF,
    DORMANT_UNIT,
    DORMANT_UPGRADED
} Dormancy;

/* The part that it had in a pg_upgrade, if that was its last start. */
typedef enum {
    UPGRADE_NONE,
    UPGRADE_SOURCE,
    UPGRADE_TARGET
} UpgradeRole;

/* What is known goes in; cluster_locate() fills in the rest. Unknown is "" or 0. */
typedef struct {
    char data_directory[PATH_BYTES];
    char conf[PATH_BYTES];
    char binary[PATH_BYTES];
    unsigned version;
    Usage usage; /* a pid that goes in is a postmaster to start from */

    int problem; /* a negative errno: why that postmaster is no cluster, or the directory is unreadable */
    bool exists; /* initdb has been run there */
    bool has_conf;
    bool has_other_owner; /* the data directory is neither the owner's nor root's */
    bool postponed;       /* not looked at: not mounted yet, or on the network */
    bool patroni;
    bool started_this_boot;
    Dormancy dormancy;
    UpgradeRole upgrade_role;
    uint64_t last_start_usec; /* by the wall clock */
    uint64_t inode;           /* of the data directory, with its device: it outlasts a rename */
} Site;

/* As the owner. With `booting`, leaves alone what path_is_at_hand() refuses. */
int cluster_locate(Owner owner, bool booting, uint64_t timeout_usec, Site *site);
#define LOCATE_TIMEOUT_USEC SECONDS(5)

/* Looks again at site->usage alone. */
void cluster_observe(Owner owner, Site *site);

typedef enum {
    SIZING_NONE,
    SIZING_EXACT,
    SIZING_ESTIMATE,
    SIZING_LAST
} Sizing;

/* Why a size is not exact. */
typedef enum {
    FAULT_NONE,
    FAULT_NO_BINARY,
    FAULT_CONFIG,
    FAULT_PROBE,
    FAULT_UNREADABLE,
    FAULT_MISSING,
    FAULT_UNTRUSTED,
    FAULT_COUNT,
} Fault;

extern const char *const FAULT_IDS[]; /* ended by NULL */

typedef struct {
    Sizing sizing;
    unsigned version;
    uint64_t segment_bytes;
    uint64_t extension_bytes;
    MemorySettings memory;
    Fault fault;
    Error message; /* the fault, in words */
    char warning[512];
    char place[PATH_BYTES]; /* where shared_buffers is set */
    uint64_t fingerprint;   /* of all that the size depends on */
    bool unchanged;         /* the fingerprint is the known one, so nothing was run and there is no size */
} Size;

typedef struct {
    const Site *site;
    const Words *options; /* hugekeep.conf's, or NULL */
    const char *options_place;
    uint64_t least_shared_buffers_bytes;
    const char *least_place;
    const Words *what_if;                  /* NAME=VALUE over all else, or NULL */
    const char *named_binary, *named_conf; /* by root's config or the caller, who vouch for them; or NULL */
    bool may_run_binary;
    uint64_t timeout_usec; /* for the binary */
    bool split_extensions;
    Owner stand_in; /* runs the binary where the files are root's */
    uint64_t known_fingerprint;
    const int *watch_fd; /* an inotify instance to add the cluster's directories to, or NULL */
} SizeQuery;

/* As the owner. */
void cluster_size(Owner owner, const SizeQuery *query, Size *ret);
