/* The starts of SUSE and Alpine, which a script puts together from a file of shell variables. */
#pragma once

#include "base/text.h"

#define SUSE_SETTINGS "/etc/sysconfig/postgresql"
#define ALPINE_SETTINGS "/etc/conf.d/postgresql"

bool sysconfig_is_suse_script(const char *program);

/* The pg_ctl command that the script runs with those variables. */
Words sysconfig_suse_command(const Words *variables);
Words sysconfig_alpine_command(const Words *variables);
