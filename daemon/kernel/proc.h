/* What /proc/PID tells of a process: the one reader of status, stat, cmdline, maps and smaps. Under --root it
 * is the examined tree's /proc. A process that is gone, or closed to the caller, reads as empty. */
#pragma once

#include "base/user.h"

/* Of a file in the process's directory. */
Path proc_path(pid_t pid, const char *name);

typedef LIST_OF(pid_t) Pids;

static inline void pids_free(Pids *pids)
{
    free(pids->items);
}

Pids processes_list(void);
Pids process_children(pid_t pid); /* the oldest first */

/* From /proc/PID/status, which anyone may read. */
typedef struct {
    bool exists;
    pid_t parent;
    Owner owner;
    bool in_container; /* in a PID namespace below ours. Mount namespaces tell nothing: units have them. */
    bool refuses_thp;  /* it, or what started it, has called PR_SET_THP_DISABLE */
    uint64_t page_table_bytes;
    uint64_t touched_pool_bytes;
} ProcessStatus;

ProcessStatus process_status(pid_t pid);

typedef struct {
    uint64_t start, end;
} AddressRange;

/* From /proc/PID/stat, which costs the kernel less than status. A zombie reads as gone. */
typedef struct {
    bool is_postgres; /* it has a server's name */
    pid_t parent;
    uint64_t age_usec; /* UINT64_MAX for one that is gone */
    AddressRange code; /* told to its owner only */
} ProcessStat;

ProcessStat process_stat(pid_t pid);

static inline bool process_is_postgres(pid_t pid)
{
    return process_stat(pid).is_postgres;
}

/* Appends its command line. */
int process_arguments(pid_t pid, Words *ret);

/* A postmaster and its children, added up. */
typedef struct {
    uint64_t processes; /* 0 if they cannot be listed */
    uint64_t page_table_bytes;
    uint64_t touched_pool_bytes; /* a page counts once for each process that has touched it */
    Owner owner;
} Family;

Family family_measure(pid_t postmaster);

typedef struct {
    uint64_t start, end, offset, inode;
    dev_t device;
    char rights[5]; /* "rw-s" */
    char *path;

    /* Only smaps tells the rest. The amounts are those in this process's page tables. */
    uint64_t page_bytes;
    uint64_t resident_bytes, thp_bytes; /* of ordinary memory, and the part of that on THP */
    uint64_t touched_pool_bytes;
    bool is_on_pool;
    bool reserves; /* it was mapped without MAP_NORESERVE */
} MemoryMap;

typedef LIST_OF(MemoryMap) MemoryMaps;

/* A process's mappings, in the order of their addresses. For smaps the kernel walks all of its page tables,
 * so that can take long. */
MemoryMaps process_maps(pid_t pid);
MemoryMaps process_smaps(pid_t pid);
void memory_maps_free(MemoryMaps *maps);
