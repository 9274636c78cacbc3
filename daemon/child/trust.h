/* Whether a file is this user's own code: no one but root and the user could have put it there (rule 10). */
#pragma once

#include "plan/reason.h"

/* For the effective user. Looks at the file, every directory above it, and every link on the way. A path that
 * is not there passes if no one else could create it. Gives REASON_NONE or REASON_UNTRUSTED. */
Reason trust_check(const char *path);
