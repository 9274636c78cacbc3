/* A message for a person, carried up beside a negative errno. */
#pragma once

#include "base/text.h"

typedef Message Error;

/* Returns `code`. The arguments may refer to the error's own text, and `error` may be NULL. */
int error_set(Error *error, int code, const char *format, ...) PRINTF(3, 4);
