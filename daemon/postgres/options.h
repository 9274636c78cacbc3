/* A cluster's command line: the last one, and the next. For a child that has become the owner. */
#pragma once

#include "postgres/cluster.h"

/* The running server's arguments, or those in postmaster.opts; argv[0] first. */
int options_last_arguments(const Site *site, Words *ret);

/* Appends what the next start will be given. `files` is what its config files set. */
int options_next_start(const Site *site, const Settings *files, Settings *options, Error *error);

/* The server's LD_LIBRARY_PATH, or NULL. */
char *options_library_path(const Site *site);

/* Appends the files that the functions above read or look for. */
void options_add_files(const Site *site, Words *paths);
