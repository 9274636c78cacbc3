/* Calls the daemon. */
#pragma once

#include "base/error.h"
#include "keeper/request.h"

#define SOCKET_NAME "hugekeep.sock"

/* Calls the method for `request`, within the deadline (now_usec()) whatever the daemon does, and returns
 * the reply's parameters. -ECONNREFUSED if no daemon listens, -ETIMEDOUT, or varlink_error_code()'s. */
int client_call(const char *runtime_directory, const Request *request, uint64_t deadline_usec,
                json_t **ret_parameters, Error *error);
