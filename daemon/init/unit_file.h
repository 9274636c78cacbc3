/* What a service's unit and drop-ins say under [Service], with their specifiers expanded. */
#pragma once

#include "base/error.h"
#include "base/text.h"

typedef struct {
    Words words; /* the program first, without its prefixes; variables are not expanded yet */
    bool expands_variables;
    char place[PATH_BYTES]; /* "file:line" */
} UnitCommand;

typedef LIST_OF(UnitCommand) UnitCommands;

/* Starts zeroed. */
typedef struct {
    UnitCommands start, start_pre;
    Words environment, unset_environment;
    Words environment_files; /* patterns; one that may be missing starts with "-" */
    char user[256], working_directory[PATH_BYTES], state_directory[PATH_BYTES];
    bool is_oneshot;
    bool has_root_directory, has_root_image;
    Error error; /* about a line for which systemd refuses the unit */
} UnitFile;

/* Applies one file's text, which it overwrites. */
void unit_file_apply(UnitFile *unit, const char *name, const char *path, char *text);

/* Applies all that can be read. Gives the error of the last that cannot, and its path. */
int unit_file_read(UnitFile *unit, const char *name, const Words *paths, const char **ret_unread);

void unit_file_free(UnitFile *unit);

/* The words that the command is run with. */
Words unit_command_expand(const UnitCommand *command, const Words *environment);
