/* Users, and work done as one of them. Root reads and runs nothing that a cluster's owner can write. */
#pragma once

#include <sys/types.h>

#include "base/base.h"

typedef struct {
    uid_t uid;
    gid_t gid;
} Owner;

typedef struct {
    char text[64];
} OwnerName;

/* By name or uid, in the tree's /etc/passwd where it has one. -ESRCH if there is no such user. */
int owner_find(const char *user, Owner *ret);
int group_find(const char *group, gid_t *ret);
OwnerName owner_name(uid_t uid);
Owner owner_nobody(void);

/* Who owns the path or, where that is root or it cannot be reached, the nearest other user above it. */
Owner owner_of_path(const char *path);

/* For good, with the owner's groups. Does nothing unless we are root. */
int owner_become(Owner owner);

typedef struct {
    void (*run)(void *report, const void *argument);
    const void *argument;
    void *report; /* in and out. What comes out is untrusted: pass it through the trust_*() functions. */
    size_t report_bytes;
    uint64_t timeout_usec;
    const int *kept_fd; /* the one descriptor that the child keeps, or NULL */
} Errand;

/* Runs the errand in a child that has become `owner`, then ends all that it started. -ETIME, or -ECHILD if
 * the child died; the report then holds what had been written so far. */
int errand_run(Owner owner, const Errand *errand);

#define TRUST_TEXT(buffer) ((buffer)[sizeof(buffer) - 1] = '\0')

static inline void trust_bool(bool *flag)
{
    *(unsigned char *)flag = *(unsigned char *)flag != 0;
}
