/* A service's variables, as a list of NAME=VALUE in which the last of a name wins. */
#pragma once

#include "base/text.h"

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
