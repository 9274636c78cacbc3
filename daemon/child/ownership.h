/* Whose a path is, found out without root looking into anyone's directory. */
#pragma once

#include "base/user.h"

/* For a child that is still root. The owner of the path or, where that is root or it cannot be reached, the
 * nearest other user above it; root if there is none. */
Owner ownership_walk(const char *path);
