/* Where distributions keep clusters, their binaries and their units. */
#pragma once

#include <sys/inotify.h>

#include "postgres/cluster.h"

#define DEBIAN_CONF_ROOT "/etc/postgresql"
#define WATCH_EVENTS (IN_CLOSE_WRITE | IN_CREATE | IN_DELETE | IN_MOVE | IN_ONLYDIR)

/* As `user`: appends the directories that hold a cluster's config, the user's own to `ret_own`. */
void layouts_scan(Owner user, bool booting, const int *watch_fd, Words *ret_own, Words *ret_others);

/* "15/main" for /etc/postgresql/15/main, else NULL. */
const char *layout_debian_name(const char *directory);

/* The rest is for a child that has become the owner. */

/* The Debian config that names this data directory. */
bool layout_find_debian_conf(const char *data_directory, char ret[PATH_BYTES]);

/* For version 0, the newest that is installed. */
bool layout_find_binary(const char *data_directory, unsigned version, char ret[PATH_BYTES]);

/* What start.conf or the unit says of starting at boot. */
Dormancy layout_dormancy(const Site *site);
