/* The interfaces, in Varlink's own language. */
#pragma once

/* NULL for an interface that is not served. */
const char *description_find(const char *interface);
