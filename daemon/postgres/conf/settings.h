/* A server's settings, gathered and understood as PostgreSQL does it: from its config files and what they
 * include, and from its command line. What PostgreSQL would refuse is refused here, with the place. Nothing
 * in this folder knows of clusters, or runs a program. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "plan/consumer.h"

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

/* The same for Debian's `environment` and pg_ctl.conf, which pg_ctlcluster reads by wider rules. It takes a
 * file that it cannot open as empty. So the only refusal is -EBADMSG, for a line that stops pg_ctlcluster. */
int settings_read_debian_file(Settings *settings, const char *path, Error *error);

/* Appends what the server's arguments (without argv[0]) set: -c a=b, --a-b=c, -B, -N and the other short
 * forms. -D becomes a setting named "-D". -ENOEXEC for arguments that start no postmaster, such as
 * --single, --boot, --check, -C and -V. */
int settings_read_arguments(Settings *settings, char *const *arguments, size_t count, const char *place,
                            Error *error);

/* The values of settings, by the rules of one PostgreSQL major. */

#define VERSION_NEWEST 19
#define BLOCK_BYTES UINT64_C(8192)

/* A refused value reads as its default, and the first refusal is kept: check `result` once, at the end. */
typedef struct {
    const Settings *settings;
    unsigned version;
    Error *error;
    int result;
} Values;

static inline Values values_of(const Settings *settings, unsigned version, Error *error)
{
    return (Values){ settings, version ? version : VERSION_NEWEST, error, 0 };
}

/* Does nothing for a setting that is not set. */
void value_refuse(Values *values, const char *name, const char *format, ...) PRINTF(3, 4);
void value_needs_version(Values *values, const char *name, unsigned since);

/* The result, the default and the range count units of `unit_bytes`; 0 is a number that takes no unit. */
int64_t value_size(Values *values, const char *name, uint64_t unit_bytes, int64_t fallback, int64_t min,
                   int64_t max);
uint64_t value_count(Values *values, const char *name, int64_t fallback, int64_t min, int64_t max);
uint64_t value_shared_buffers(Values *values); /* in blocks */

typedef struct {
    const char *word; /* NULL ends a list */
    int meaning;
} Choice;

int value_choice(Values *values, const char *name, int fallback, const Choice *choices, const char *advice);
bool value_boolean(Values *values, const char *name, bool fallback);

/* Appends the items of a list of files: a, "b c". */
void value_list(Values *values, const char *name, Words *items);

/* The settings that decide whether, and on which pages, a server's segment is huge.
 * `version` is the major, or 0 if unknown. Refuses what that PostgreSQL would, naming the place. */
int settings_memory(const Settings *settings, unsigned version, MemorySettings *ret, Error *error);

/* The names of PostgreSQL's settings, to catch a misspelt one where no server binary is asked. */

/* -EINVAL, with the place and the nearest real name, for the first name that no PostgreSQL from 10 to 19 has.
 * A name with a dot is an extension's, and is taken.
 *
 * `version` is the major. With one outside that range, or with 0, only a near miss of a real name is refused.
 * So 0 is also the version to give for a binary that may be a fork, with settings of its own. */
int settings_check_names(const Settings *settings, unsigned version, Error *error);
