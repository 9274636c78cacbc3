/* Whether a file is this user's own code: no one but root and the user could have put it there. */
#pragma once

#include "base/error.h"

/* For the effective user. Looks at the file, every directory above it, and every link on the way. A path that
 * is not there passes if no one else could create it. -EPERM says who could. */
int trust_check(const char *path, Error *error);
