/* The command line of a cluster's next start. For a child that has become the owner. */
#pragma once

#include "postgres/conf/settings.h"
#include "postgres/find/location.h"

/* Appends what the next start will be given. `files` is what its config files set, and `known_bytes` the size
 * that it was last known to need on huge pages, or 0. `ret_passing` is set if the running server's own
 * options are left out, as those of a rescue start. */
int options_next_start(const Location *location, const Settings *files, uint64_t known_bytes,
                       Settings *options, bool *ret_passing, Error *error);

/* The absolute directories of the server's LD_LIBRARY_PATH, or NULL. In the probe, a relative one would lead
 * from the scratch directory to a place that anyone can write to. */
char *options_library_path(const Location *location);

/* Appends the files that the functions above read or look for. */
void options_add_files(const Location *location, Words *paths);
