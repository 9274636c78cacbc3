/* The running postmaster that is converted, and its shared memory. */
#pragma once

#include <sys/types.h>

#include "base/size.h"
#include "report/report.h"

/* What works where a conversion cannot. */
#define POOL_REMEDY \
    "Instead, run `hugekeep apply` and restart the cluster, which then gets the pool's huge pages"

/* Held by descriptors, so that a process which gets its pid later is never hit. */
typedef struct {
    pid_t pid;
    int pidfd;
    int memory_fd; /* -1 where ptrace is restricted */
} Server;

#define SERVER_NONE ((Server){ .pidfd = -1, .memory_fd = -1 })

/* Also proves that the kernel lets us collapse its memory. `ret` needs server_close() whatever the result. */
int server_open(const ClusterReport *cluster, Server *ret, Error *error);
void server_close(Server *server);

bool server_is_alive(const Server *server);

/* Has the postmaster map the page at that address. It should exist, since a hole would be filled. */
void server_map_page(const Server *server, uint64_t address);

/* MADV_COLLAPSE, with the errors of madvise(2). */
int server_collapse(const Server *server, uint64_t address, uint64_t bytes);

/* The part of a server's main shared memory that is not on the pool. */
typedef struct {
    pid_t pid;
    uint64_t start, bytes; /* no bytes if there is no such part */
    uint64_t inode;        /* tells it from a later one at the same address */
    uint64_t pool_bytes;   /* the part that is on the pool */
} Segment;

/* What one huge page would cover. */
typedef struct {
    uint64_t resident_bytes;
    uint64_t resident_address; /* of one such page */
} Range;

int segment_find(pid_t pid, Segment *ret);

/* -ESTALE once the server no longer has this segment. */
int segment_read_range(const Segment *segment, uint64_t offset, uint64_t bytes, Range *ret);
