/* The names of PostgreSQL's settings, to catch a misspelt one where no server binary is asked. */
#pragma once

#include "postgres/conf/settings.h"

/* -EINVAL, with the place and the nearest real name, for the first name that no PostgreSQL from 10 to 18 has.
 * A name with a dot is an extension's, and is taken.
 *
 * `version` is the major. With one outside that range, or with 0, only a near miss of a real name is refused.
 * So 0 is also the version to give for a binary that may be a fork, with settings of its own. */
int settings_check_names(const Settings *settings, unsigned version, Error *error);
