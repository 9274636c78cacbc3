/* A cgroup's limits on huge pages: the hugetlb controller's, v1 and v2, and memory.max where it counts them.
 * In base/ because libhugekeep.so needs the same arithmetic. */
#pragma once

#include <sys/types.h>

#include "base/size.h"

typedef struct {
    uint64_t limit_bytes;  /* the tightest limit; UINT64_MAX if none is visible */
    uint64_t room_bytes;   /* what it leaves */
    uint64_t used_bytes;   /* mapped under it, touched or not; may be above the limit */
    bool fails_cleanly;    /* a reservation limit makes mmap() fail first, so there is no SIGBUS */
    bool sees_root;        /* the whole hierarchy was visible, so no limit is hidden above it */
    bool is_memory;        /* it is memory.max, which binds the segment on any kind of page */
    uint64_t other_bytes;  /* the private memory under that, which limit_bytes leaves out */
    char file[PATH_BYTES]; /* where the tightest limit is set */
} CgroupLimit;

#define CGROUP_NO_LIMIT ((CgroupLimit){ .limit_bytes = UINT64_MAX, .room_bytes = UINT64_MAX })

typedef struct {
    CgroupLimit hugetlb, memory; /* only the first tells whether it `sees_root` */
} CgroupLimits;

/* For a process (0: this one), over its cgroup and every visible ancestor. Paths start at `root`. */
CgroupLimits cgroup_limits(const char *root, pid_t pid, uint64_t page_bytes);

/* The tighter of those two. */
CgroupLimit cgroup_limit(const char *root, pid_t pid, uint64_t page_bytes);
