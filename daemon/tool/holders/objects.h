/* The things that hold pool pages. The kernel keeps each as a file, so a device and an inode name it. */
#pragma once

#include "report/report.h"

#define OBJECTS_MAX 4096

typedef struct {
    HolderKind kind;
    dev_t device;
    uint64_t inode; /* of a System V segment, its id */
    uint64_t page_bytes;
    uint64_t sure_bytes;   /* touched, or reserved by a mapping */
    uint64_t likely_bytes; /* its size, which may be holes that hold nothing */
    uid_t uid;             /* where no process maps it */
    pid_t pid, parent;
    char path[PATH_BYTES];
} Object;

/* Of a fixed size, since a child fills it in. */
typedef struct {
    size_t count;
    Object items[OBJECTS_MAX];
} Objects;

/* The pool pages that processes have mapped, as far as the caller may look into those processes. */
void objects_add_mapped(Objects *objects);

/* The files on each hugetlbfs; only root is told of other users'. One that is among the objects already gets
 * its whole size. */
void objects_add_files(Objects *objects);

/* The System V segments that are not among the objects yet, and could be made of such pages. */
void objects_add_segments(Objects *objects, uint64_t page_bytes, uint64_t most_bytes);
