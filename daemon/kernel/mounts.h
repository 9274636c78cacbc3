#pragma once

#include "base/base.h"

/* Whether a path is safe to touch early in a boot: on a local file system, with nothing in /etc/fstab still
 * to be mounted above it. Judges by the path's text, and touches no part of it. */
bool path_is_at_hand(const char *path);

/* Changes when something is mounted or unmounted. */
uint64_t mounts_fingerprint(void);
