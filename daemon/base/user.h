/* Users and groups: looking them up, in the tree's own files where it has them, and becoming one. */
#pragma once

#include <sys/types.h>

#include "base/file.h"

typedef struct {
    uid_t uid;
    gid_t gid;
} Owner;

typedef struct {
    char text[64];
} OwnerName;

/* By name or number. -ESRCH if no one has that name. */
int owner_find(const char *user, Owner *ret);
int group_find(const char *group, gid_t *ret);

/* In /etc/group, and so not only in a directory service. */
bool group_is_local(gid_t gid);

OwnerName owner_name(uid_t uid); /* "uid 1234" if it has none */
OwnerName group_name(gid_t gid); /* "" if there is no such group */
Path owner_home(uid_t uid);      /* "" if there is no such user */
Owner owner_with_uid(uid_t uid, gid_t fallback_gid);
Owner owner_nobody(void);

/* Whether a caller may do all that hugekeep can: apply, and ask for any cluster. That is root, and whoever
 * runs a daemon of their own. */
static inline bool caller_is_administrator(uid_t caller)
{
    return caller == 0 || caller == geteuid();
}

/* Call this before forking many children for one owner, so that they need not each look the groups up. */
void owner_load_groups(Owner owner);

/* For good, with the owner's groups. Does nothing unless we are root. */
int owner_become(Owner owner);
