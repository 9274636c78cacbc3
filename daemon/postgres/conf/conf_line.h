/* The syntax of one line of a postgresql.conf. */
#pragma once

#include "base/error.h"

/* Splits the line as PostgreSQL's lexer does.
 * `line` holds `length` bytes and a NUL. 1 with a name and a value to free, 0 for a line that sets nothing,
 * -EINVAL with the cause and the remedy. */
int conf_line_parse(const char *line, size_t length, char **ret_name, char **ret_value, Error *error);

/* Whether pg_ctlcluster takes the line, in one of the files that it reads itself. */
bool conf_line_suits_debian(const char *line);
