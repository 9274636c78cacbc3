/* The mount table: which paths may be slow or absent, and whether it has changed. */
#pragma once

#include "base/base.h"

/* Whether a path is safe to touch early in a boot: on a local file system, with nothing in /etc/fstab still
 * to be mounted above it. Judges by the path's text, and touches no part of it. */
bool path_is_at_hand(const char *path);

/* The device of the mount that a path is on, by the path's text; 0 if that is not known. */
dev_t mounts_device_of(const char *path);

/* A number for the mount that a path is on, by the path's text; 0 if that is not known. Unlike the kernel's
 * own id, it is the same in every mount namespace, and is not reused for another mount. */
uint64_t mounts_identity_of(const char *path);

/* Changes when something is mounted or unmounted. */
uint64_t mounts_fingerprint(void);
