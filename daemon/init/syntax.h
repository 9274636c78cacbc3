/* How environment files, units and shell scripts are spelt. All of this works on text alone. */
#pragma once

#include "base/text.h"

/* environment.c: a unit's variables, as a list of NAME=VALUE in which the last of a name wins. */

/* Stands in a word for a part that the files do not tell, such as a command's output. */
#define UNTOLD "\x01"

/* Of the variable name that `text` starts with; 0 if it starts with none. */
size_t variable_length(const char *text);
bool is_assignment(const char *word);

/* NULL if it is not set. */
const char *environment_get(const Words *environment, const char *name);

/* Takes NAME, or NAME=VALUE to unset it only where it has that value. */
void environment_unset(Words *environment, const char *variable);

/* Appends what the text of an EnvironmentFile= sets. It looks like shell, but expands nothing. */
void environment_read(Words *environment, const char *text);

/* unit_syntax.c: how a systemd unit is spelt: its name, its lines, their words, specifiers and variables. */

#define UNIT_NAME_BYTES 256
#define SERVICE_SUFFIX ".service"

/* The parts of "prefix@instance.service". */
typedef struct {
    char prefix[UNIT_NAME_BYTES], instance[UNIT_NAME_BYTES];
    bool has_at; /* with no instance, it is a template */
} UnitName;

/* False for what is no service's name. */
bool unit_name_parse(const char *name, UnitName *ret);

typedef struct {
    char *rest;       /* the text, which is overwritten */
    unsigned number;  /* of the line that the last one began on */
    unsigned counted; /* lines so far */
} UnitLines;

/* The next line that is no comment, trimmed and joined with those that continue it; NULL at the end. */
char *unit_next_line(UnitLines *lines);

typedef enum {
    ESCAPES_STRICT,  /* C's, and no others */
    ESCAPES_LENIENT, /* an unknown one stays as it is */
    ESCAPES_PLAIN,   /* a backslash only protects the next byte, and a quote need not be closed */
} Escapes;

/* Appends a value's words, without their quotes. At -EINVAL, those before the bad one stay. */
int unit_split(Words *words, const char *value, Escapes escapes);

/* With %i and its kind replaced; by UNTOLD where they tell of the running system. From the heap. */
char *unit_expand_specifiers(const char *word, const char *unit);

/* Appends what one argument of a command becomes: "$NAME" any number of words, and all else one. */
void unit_expand_variables(Words *words, const char *argument, const Words *environment);

/* shell.c: as much of the shell as an init script's settings and a one-line start need. Nothing is run. */

/* Appends the words of the next simple command, with its variables expanded and without its redirections.
 * Assignments before it go to `environment`. What only a real shell could tell becomes UNTOLD.
 * False at the end of the script. */
bool shell_next_command(const char **script, Words *environment, Words *ret);

/* Takes in all of a script's assignments. */
void shell_read(Words *environment, const char *script);
