/* Running postmasters, as /proc shows them. */
#pragma once

#include "base/size.h"
#include "base/text.h"
#include "postgres/owner.h"

typedef struct {
    pid_t pid;
    Owner owner;
    bool in_container;
    bool touches_huge_pages;
} Postmaster;

/* Every process named postgres or postmaster whose parent is not. Reads only what the kernel wrote. */
size_t postmasters_find(Postmaster **ret);

/* Whether the process exists and has a server's name. */
bool process_is_postgres(pid_t pid);
bool process_touches_huge_pages(pid_t pid);

/* The NUMA nodes of its cpuset and, if we are its owner, of its memory policy. */
NodeSet process_nodes(pid_t pid);

/* The rest is for a child that has become the owner. */

int process_arguments(pid_t pid, Words *ret);

/* Its canonical data directory. -ENOEXEC for what is no cluster's postmaster, -EXDEV where that path is
 * another directory in our mount namespace. */
int process_data_directory(pid_t pid, char ret[PATH_BYTES]);

typedef struct {
    pid_t pid;    /* 0: stopped */
    bool visible; /* its mappings could be read */
    bool settled; /* its segment is there: false while it starts, or starts over after a crash */
    uint64_t huge_bytes, page_bytes;
    uint64_t text_bytes, text_huge_bytes;
    NodeSet nodes;
} Usage;

/* `likely_pid` counts where postmaster.pid cannot be read. */
Usage usage_observe(const char *data_directory, pid_t likely_pid);
void usage_trust(Usage *usage);
