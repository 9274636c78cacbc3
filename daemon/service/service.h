/* The daemon, and the ways to reach it.
 *
 * `hugekeep serve` is two processes that stay. The root process (root/) keeps a queue of work, notices
 * changes, and forks a job for each pass of the keeper. The socket's server (server/) speaks Varlink to the
 * clients without privileges, and passes their calls to root over a channel (channel.h). Start reading at
 * run_once() in root/daemon.c, and at server_run() in server/server.c.
 *
 * The commands also find here the client's side of the socket, and the system's log. */
#pragma once

#include <syslog.h>

#include "keeper/keeper.h"
#include "service/varlink.h"

typedef struct {
    const char *config_file; /* of --config, or NULL */
    Places places;
    bool daemonize;
} DaemonOptions;

/* Runs the daemon until it is told to stop. -EINVAL if the config is broken and no copy of an earlier good
 * one can be loaded. No other failure may give -EINVAL, since it becomes the exit status at which systemd
 * does not restart the daemon. */
int daemon_run(const DaemonOptions *options, Error *error);

/* The daemon starts the socket's server by running this program anew. The arguments are SERVER_ARGUMENT, and
 * then the descriptors of the listening socket and of the channel, the runtime directory, and the directory
 * that stands for / (tree_root(), which is "" on the running system). main() passes the last four to this
 * function, and exits with its result, which is a positive errno or 0. */
#define SERVER_ARGUMENT "socket-server"
#define SERVER_ARGUMENT_COUNT 4
int spawn_server_main(char *const arguments[SERVER_ARGUMENT_COUNT]);

/* client.c: calls to the daemon. Each function returns by its deadline, which is a time of now_usec(),
 * whatever the daemon does. It returns 0, -ECONNREFUSED if no daemon listens, -ETIMEDOUT, or the code of the
 * daemon's error (see varlink_failure()). */

/* Calls GetStatus, once. `ret` needs report_free() after a success. */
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

/* Begins a call of Ask or Reserve, and never waits. `call` needs client_call_free() whatever the result.
 * After a failure, such as -ECONNREFUSED, there is no answer to wait for. */
int client_ask_begin(ClientCall *call, const char *runtime_directory, const Request *request, bool reserve);

/* Waits for the answer to a call that client_ask_begin() has begun, and may be called again after -ETIMEDOUT.
 * If the daemon hangs up, is busy or reports that the call's job died, the call is made again until the
 * deadline. A daemon was there when the call began, so one that no longer listens is taken to be restarting,
 * and the result is never -ECONNREFUSED. */
int client_ask_wait(ClientCall *call, uint64_t deadline_usec, Answer *ret, Error *error);
void client_call_free(ClientCall *call);

/* log.c: the system's log. */

/* Opens the daemon's log. That is the journal, with fields, if stderr leads to the journal, and otherwise
 * stderr. `also_syslog` is for a daemon that is about to close its stderr. */
void log_open(bool also_syslog);
void log_line(int level, const char *format, ...) PRINTF(2, 3);
void log_notice(const Notice *notice);

/* For a command, whose stderr belongs to its user: logs to the journal, or to syslog where there is none. It
 * needs no log_open(). */
void log_to_system(const Notice *notice);
