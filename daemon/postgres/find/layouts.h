/* Where distributions keep clusters and their binaries. */
#pragma once

#include "base/file.h"
#include "postgres/find/location.h"

#define DEBIAN_CONF_ROOT "/etc/postgresql"

/* The patterns of the directories that hold a cluster's config, from 0 up; NULL after the last. */
const char *layout_pattern(size_t index);

/* "15/main" for /etc/postgresql/15/main, else NULL. */
const char *layout_debian_name(const char *directory);

/* "15/main" for the unit instance "15-main". Any other name stays as it is. */
Path layout_name_of_instance(const char *name);

/* Whether it is a package's place for a cluster that only a service is meant to start. */
bool layout_has_service(const char *data_directory);

/* The rest is for a child that has become the owner. */

/* The Debian config that names this data directory. */
bool layout_find_debian_conf(const char *data_directory, char ret[PATH_BYTES]);

/* For version 0, the newest that is installed. */
bool layout_find_binary(const char *data_directory, unsigned version, char ret[PATH_BYTES]);

/* What Debian's start.conf says of starting at boot. */
Dormancy layout_dormancy(const Location *location);
