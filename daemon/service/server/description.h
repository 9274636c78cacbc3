/* The interfaces, in Varlink's own language. */
#pragma once

#include <stdbool.h>

bool description_exists(const char *interface);

/* The caller frees it. NULL for an interface that is not served. */
char *description_make(const char *interface);
