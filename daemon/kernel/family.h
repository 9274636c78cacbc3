/* A running server's processes: the postmaster and its children. The kernel tells anyone all of this. */
#pragma once

#include "base/user.h"

typedef LIST_OF(pid_t) Pids;

/* The oldest first. Empty where they cannot be listed, and to be freed. */
Pids family_children(pid_t postmaster);

static inline void pids_free(Pids *pids)
{
    free(pids->items);
}

typedef struct {
    uint64_t processes; /* 0 if they cannot be listed */
    uint64_t page_table_bytes;
    uint64_t touched_pool_bytes; /* what each has touched of a pool, added up */
    Owner owner;
} Family;

Family family_measure(pid_t postmaster);
