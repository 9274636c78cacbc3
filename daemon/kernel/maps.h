/* The lines of /proc/PID/maps and smaps. */
#pragma once

#include <sys/types.h>

#include "base/base.h"

typedef struct {
    uint64_t start, end, offset, inode;
    dev_t device;
    char rights[5];
    const char *path; /* in the line */
} MapsLine;

/* False for smaps' other lines. Cuts the newline off. */
bool maps_parse(char *line, MapsLine *ret);

static inline void close_stream(FILE **stream)
{
    if (*stream)
        fclose(*stream);
}

/* NULL if the process is gone, or not the caller's to look into. */
FILE *maps_open(pid_t pid, const char *name);
