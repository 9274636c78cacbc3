/* The page tables that a server's processes would keep on huge pages: those of their code, libraries and
 * heap. The kernel tells only each process's sum, so they are counted from the pages that it has mapped. */
#pragma once

#include <sys/types.h>

#include "base/base.h"

/* In bytes, for an average process; 0 if none could be read. For the server's owner. */
uint64_t own_tables_measure(pid_t postmaster);
