/* The root process of `serve`. Its loop only schedules: each piece of work is a short-lived child, so the
 * loop stays small, and answers its watchdog while the kernel takes seconds. */
#pragma once

#include <systemd/sd-event.h>

#include "keeper/keeper.h"

typedef struct {
    const char *config_file; /* or NULL */
    Places places;
    bool daemonize;
} DaemonOptions;

/* Returns when told to stop. -EINVAL if the config is broken and there never was a good one. */
int daemon_run(const DaemonOptions *options, Error *error);

/* The rest is between the daemon's own files. */

#define QUEUE_MAX 128

typedef struct Daemon Daemon;

/* What a job leaves behind, in shared memory. */
typedef struct {
    Aftermath aftermath;
    char summary[256];
} JobResult;

/* One job at a time. Writers have a lane of their own, so a status is answered during a growth. */
typedef struct {
    Daemon *daemon;
    bool writes;
    pid_t pid; /* 0: idle */
    sd_event_source *child, *rest;
    int reply_fd;
    uint64_t ids[QUEUE_MAX]; /* the requests that the job answers */
    size_t id_count;
    ApplyCause cause; /* for a job that answers none */
    uid_t last_uid;
    uint64_t started_usec, rest_until_usec;
    JobResult *result;
} Lane;

struct Daemon {
    const DaemonOptions *options;
    sd_event *event;
    Config config;
    Error config_error; /* empty while the config is good */
    bool ready, stopping;
    int ready_fd; /* to the process that waits for --daemonize */

    /* spawn.c */
    int listen_fd, channel_fd;
    bool owns_socket;
    pid_t server_pid;
    sd_event_source *channel, *server, *restart;

    /* jobs.c */
    Lane writer, reader;
    Request *queue;
    size_t queued;
    bool wanted[APPLY_FOLLOW + 1];

    /* follow.c */
    int watch_fd;
    sd_event_source *settle;
    uint64_t fingerprint, calm_at_usec, backoff_until_usec;
    unsigned repairs;
    bool pending;
};

/* daemon.c */
int daemon_reload(Daemon *daemon);
void daemon_applied(Daemon *daemon, const char *summary, bool was_reload);

/* spawn.c: the socket, and the server process */
int socket_open(Daemon *daemon, Error *error);
int server_start(Daemon *daemon, Error *error);
void server_stop(Daemon *daemon);

/* jobs.c */
int jobs_init(Daemon *daemon);
void jobs_want(Daemon *daemon, ApplyCause cause);
void jobs_add_request(Daemon *daemon, const Request *request);
void jobs_forget_requests(Daemon *daemon);
void jobs_stop(Daemon *daemon);

/* follow.c */
int follow_init(Daemon *daemon);
void follow_after_job(Daemon *daemon, const Aftermath *aftermath);
