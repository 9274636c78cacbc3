/* Calls the daemon. Each function keeps its deadline (by now_usec()) whatever the daemon does, and returns 0,
 * -ECONNREFUSED if no daemon listens, -ETIMEDOUT, or the code of the daemon's error (service/varlink.h). */
#pragma once

#include "plan/intent.h"
#include "report/report.h"
#include "service/varlink.h"

/* Tries once. `ret` needs report_free() after a success. */
int client_status(const char *runtime_directory, uint64_t deadline_usec, Report *ret, Error *error);

/* A call that is under way. Its members are private; all zero is fit for client_call_free(). */
typedef struct {
    char *socket_path;
    char *message;
    bool is_connected;
    int fd;
    size_t sent_bytes;
    Inbox inbox;
    uint64_t next_try_usec, pause_usec;
    Error last_failure;
} ClientCall;

/* Sends Ask, or Reserve, and never waits. `call` needs client_call_free() whatever the result.
 * After a failure, such as -ECONNREFUSED, there is nothing to wait for. */
int client_ask_begin(ClientCall *call, const char *runtime_directory, const Request *request, bool reserve);

/* May be called again after -ETIMEDOUT. A daemon was there, so if it hangs up, is busy or loses the job, the
 * call is made again until the deadline, also while no one listens: this is never -ECONNREFUSED. */
int client_ask_wait(ClientCall *call, uint64_t deadline_usec, Answer *ret, Error *error);

void client_call_free(ClientCall *call);
