/* Reading the kernel's text files line by line, and the mount table among them. It uses stdio and never
 * aborts, so libhugekeep.so can use it inside postgres. */
#pragma once

#include "base/text.h"

typedef struct {
    FILE *file; /* NULL if it could not be opened, and then it has no lines */
    char *text;
    size_t capacity;
} Lines;

/* Declares a reader that is closed at the end of the scope. */
#define LINES(name, path) CLEANUP(lines_close) Lines name = { .file = fopen(path, "re") }

void lines_close(Lines *lines);

/* The next line without its newline, which is valid until the next call; NULL at the end. */
char *lines_next(Lines *lines);

/* One line of /proc/PID/mountinfo. Its texts are valid until the next line is read. */
typedef struct {
    const char *device; /* "major:minor" */
    const char *root;   /* the directory of the file system that is mounted */
    const char *point;
    const char *type;
    const char *options; /* of the file system, with commas between them */
} Mount;

bool lines_next_mount(Lines *mountinfo, Mount *ret);
