/* As much of the shell as an init script's settings and a one-line start need. Nothing is run. */
#pragma once

#include "init/environment.h"

/* Appends the words of the next simple command, with its variables expanded and without its redirections.
 * Assignments before it go to `environment`. What only a real shell could tell becomes UNTOLD.
 * False at the end of the script. */
bool shell_next_command(const char **script, Words *environment, Words *ret);

/* Takes in all of a script's assignments. */
void shell_read(Words *environment, const char *script);
