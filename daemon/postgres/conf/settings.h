/* A server's settings, gathered as PostgreSQL gathers them: from its files and its command line. */
#pragma once

#include "base/error.h"
#include "base/text.h"

typedef struct {
    char *name; /* in lower case */
    char *value;
    char *place; /* "file:line", or where the command line came from */
} Setting;

/* In the order read; the last of a name wins. Starts zeroed. */
typedef struct {
    Setting *items;
    size_t count;
    Words paths;       /* every file and directory that was included, or looked for */
    Words directories; /* of every file read or looked for: where a change would show */
} Settings;

void settings_add(Settings *settings, const char *name, const char *value, const char *place);
void settings_add_all(Settings *settings, const Settings *later);
void settings_add_directory(Settings *settings, const char *directory);
const Setting *settings_find(const Settings *settings, const char *name);
void settings_free(Settings *settings);

/* Appends a postgresql.conf and what it includes. `path` is in the tree (base/file.h).
 * -ENOENT and -EACCES speak of `path` itself only. -E2BIG is a limit of ours, which PostgreSQL does not have.
 * What was read before a refusal stays appended. From a very long list, overridden settings are dropped. */
int settings_read_file(Settings *settings, const char *path, Error *error);

/* Appends what the server's arguments (without argv[0]) set: -c a=b, --a-b=c, -B, -N and the other short
 * forms. -D becomes a setting named "-D". -ENOEXEC for arguments that start no postmaster, such as
 * --single, --boot, --check, -C and -V. */
int settings_read_arguments(Settings *settings, char *const *arguments, size_t count, const char *place,
                            Error *error);
