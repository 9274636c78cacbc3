/* Running postmasters, as /proc shows them. */
#pragma once

#include "kernel/proc.h"
#include "plan/consumer.h"

#define SCRATCH_PREFIX "hugekeep-probe." /* a server in such a directory is only being sized */

typedef struct {
    pid_t pid;
    Owner owner;
    bool in_container;
    bool touches_huge_pages;
} Postmaster;

/* Every process with a server's name whose parent has none. Reads only what the kernel wrote. */
size_t postmasters_find(Postmaster **ret);

/* The rest is for a child that has become the owner. */

/* Its data directory, without touching that. -ENOEXEC for what is no cluster's postmaster. */
int process_data_directory(pid_t pid, char ret[PATH_BYTES]);

/* -EXDEV where that path is another directory in our mount namespace, -ENOEXEC where it has been deleted. */
int process_confirm_directory(pid_t pid, const char *data_directory);

Usage usage_of_process(pid_t pid);

/* Of the server that runs in that directory, if any. `likely_pid` counts where postmaster.pid cannot be read.
 */
Usage usage_of_directory(const char *data_directory, pid_t likely_pid);

/* For one that a child has filled in. */
void usage_sanitize(Usage *usage);
