/* The service. */
#pragma once

#include <syslog.h>

#include "base/base.h"
#include "base/error.h"
#include "keeper/keeper.h"
#include "plan/intent.h"
#include "report/report.h"
#include "service/varlink.h"

/* The root process of `serve`: its start, reload and stop. Its loop only schedules. Each piece of work is a
 * short-lived child, so the loop stays small, and answers its watchdog while the kernel takes seconds. */

typedef struct {
    const char *config_file; /* or NULL */
    Places places;
    bool daemonize;
} DaemonOptions;

/* Returns when told to stop. -EINVAL if the config is broken and there never was a good one. */
int daemon_run(const DaemonOptions *options, Error *error);

/* Calls the daemon. Each function keeps its deadline (by now_usec()) whatever the daemon does, and returns 0,
 * -ECONNREFUSED if no daemon listens, -ETIMEDOUT, or the code of the daemon's error (service/varlink.h). */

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

/* The system's log: the journal, with fields, where there is one. */

/* For the daemon, which logs to the journal where stderr is the journal, and else to stderr. With
 * `also_syslog` for one whose stderr is about to go. */
void log_open(bool also_syslog);
void log_line(int level, const char *format, ...) PRINTF(2, 3);
void log_notice(const Notice *notice);

/* For a command, whose stderr is its user's: to the journal, else to syslog. Needs no log_open(). */
void log_to_system(const Notice *notice);

/* The server is this program run anew, with SERVER_ARGUMENT and then the listener, the channel, the runtime
 * directory and the tree's root. main() passes those on, and exits with the result, which is an errno. */
#define SERVER_ARGUMENT "socket-server"
#define SERVER_ARGUMENT_COUNT 4
int spawn_server_main(char *const arguments[SERVER_ARGUMENT_COUNT]);
