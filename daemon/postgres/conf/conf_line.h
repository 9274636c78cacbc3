/* One line of a postgresql.conf, split as PostgreSQL's lexer splits it. */
#pragma once

#include "base/error.h"

/* `line` holds `length` bytes and a NUL. 1 with a name and a value to free, 0 for a line that sets nothing,
 * -EINVAL with the cause and the remedy. */
int conf_line_parse(const char *line, size_t length, char **ret_name, char **ret_value, Error *error);
