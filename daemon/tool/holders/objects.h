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
    char path[256];
} Object;

/* Of a fixed size, since a child fills it in. */
typedef struct {
    size_t count;
    Object items[OBJECTS_MAX];
} Objects;

static inline Object *objects_find(Objects *objects, dev_t device, uint64_t inode, bool is_sysv)
{
    FOR_EACH_IN(object, *objects)
        if (object->inode == inode &&
            (is_sysv ? object->kind == HOLDER_SYSV : object->kind != HOLDER_SYSV && object->device == device))
            return object;
    return NULL;
}

static inline void objects_add(Objects *objects, const Object *object)
{
    if (objects->count < OBJECTS_MAX)
        objects->items[objects->count++] = *object;
}
