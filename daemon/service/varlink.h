/* Varlink replies. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* {"parameters": ...}; takes the reference. */
json_t *varlink_reply(json_t *parameters);

/* An io.hugekeep error with a `message`: -EPERM is PermissionDenied, -ESRCH NoSuchCluster, -EINVAL
 * InvalidRequest, -EBUSY Busy, anything else Failed. */
json_t *varlink_failure(int code, const char *message);

/* The reverse: 0 for a reply that is no error, else the code (-EIO for Failed) and its message. */
int varlink_error_code(const json_t *reply, Error *error);
