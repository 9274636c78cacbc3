/* The part of a server's main shared memory that is not on the pool, and which of its pages exist. */
#pragma once

#include <sys/types.h>

#include "base/size.h"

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
int segment_look(const Segment *segment, uint64_t offset, uint64_t bytes, Range *ret);
