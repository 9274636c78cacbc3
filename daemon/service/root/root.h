/* The parts of the daemon's root process. None of them calls back into another: each notes what has happened
 * and when it is next due, and the loop in daemon.c goes through them after every event. */
#pragma once

#include <sys/stat.h>
#include <systemd/sd-event.h>

#include "keeper/keeper.h"
#include "service/channel.h"
#include "service/root/queue.h"

/* The same as sd_event_source_disable_unref(), which systemd 239 lacks. */
static inline sd_event_source *event_source_end(sd_event_source *source)
{
    if (source)
        sd_event_source_set_enabled(source, SD_EVENT_OFF);
    return sd_event_source_unref(source);
}

/* ready.c: tells whoever started the daemon, systemd or the caller of --daemonize, that the daemon is ready.
 * That is when its first pass has ended, or after 90 s at the latest. */

typedef struct {
    bool is_ready;
    int pipe_fd;         /* to the process that waits for --daemonize, or -1 */
    uint64_t since_usec; /* when the daemon began to start */
    uint64_t due_usec;   /* when to ask systemd for more time; NEVER once it is ready */
} Readiness;

/* Forks. Returns 0 in the daemon, and 1 in the calling process once the daemon is ready. */
int ready_daemonize(Readiness *readiness, Error *error);
void ready_extend_start(Readiness *readiness);
void ready_announce(Readiness *readiness);

/* runtime.c: the daemon's lock, pid file, socket and account, in its runtime directory. Any of them may be
 * deleted while it runs. */

typedef struct {
    const char *directory;
    int lock_fd, parent_lock_fd, listen_fd, account_copy_fd;
    bool has_init;           /* systemd passed it a socket, and so can start it again */
    bool owns_socket;        /* the daemon made the socket itself */
    char *socket_path;       /* NULL for an activated socket that is no file */
    struct stat socket_file; /* what was at that path when the socket was new */
} Runtime;

/* -EBUSY if another daemon runs. `ret` needs runtime_close() whatever the result. */
int runtime_open(const char *directory, Runtime *ret, Error *error);

/* Whether the lock, the pid file and the socket are all still in the directory. */
bool runtime_is_whole(const Runtime *runtime);

/* Puts back the files that are gone; `listen_fd` may then be a new socket. After a failure the daemon has to
 * exit. */
int runtime_restore(Runtime *runtime, Error *error);

/* False if the account's file was deleted or emptied. */
bool runtime_has_account(const Runtime *runtime);

/* Removes the pid file, and the socket if the daemon made it, unless another daemon has replaced them. Then
 * it closes the descriptors. */
void runtime_close(Runtime *runtime);
void runtime_close_in_job(Runtime *runtime);

/* spawn.c: the root process's side of the socket's server. The server runs without privileges, and is
 * replaced when it ends. The root process does not take its word for who calls, but asks the kernel. */

/* The caller sets the first four members, and leaves the others zero. */
typedef struct {
    sd_event *event;
    const char *runtime_directory;
    /* Gets each call that the server passes on. The call then needs one reply, sooner or later. */
    void (*on_call)(void *context, const Packet *packet, Caller caller);
    void *context;

    int listen_fd;         /* borrowed from the Runtime */
    pid_t pid;             /* 0 while no server runs */
    uint64_t restart_usec; /* when to start the next one; NEVER while one runs */
    /* NULL while the channel is closed; `channel_fd` and `replies_fd` then mean nothing. */
    sd_event_source *channel;
    int channel_fd;
    int replies_fd; /* a memfd with the replies that have not been sent to the server yet, or -1 */
} ServerProcess;

int spawn_start(ServerProcess *server, int listen_fd, Error *error);

/* Notices that the server has ended, and starts another after a pause. */
void spawn_keep_running(ServerProcess *server);

/* Kills the server, which hangs up on its clients. It can be started again. */
void spawn_stop(ServerProcess *server);

/* Sends the server the replies that a job has written to `fd`, from `offset` to the end. */
void spawn_pass_replies(ServerProcess *server, int fd, off_t offset);

/* Sends the server an error as the reply to one call. */
void spawn_refuse(ServerProcess *server, uint64_t id, int code, const char *message);
void spawn_close_in_job(const ServerProcess *server);

/* Asks the kernel who is at the other end of a client's connection. -EPERM unless `connection_fd` is a
 * connection that the user `server_uid` accepted on `listen_fd`. */
int caller_identify(int connection_fd, int listen_fd, uid_t server_uid, Caller *ret);

/* jobs.c: the processes of the running jobs, with their deadlines and their priority. */

typedef struct {
    uint64_t question_usec, writer_usec; /* how long such a job may run until it gets SIGTERM */
    uint64_t grace_usec;                 /* and from then until SIGKILL */
} JobLimits;

/* A look takes under 30 s, so a job for questions gets 35 s. A job that writes may then also wait 60 s for
 * the lock, and grow the pool for 80 s, so it gets 175 s. */
#define JOB_LIMITS ((JobLimits){ SECONDS(35), SECONDS(175), SECONDS(5) })

typedef struct {
    Job *job; /* NULL for a process that was killed, and is only still to be reaped */
    pid_t pid;
    /* The memfd to which the job writes its result. A pipe would not do: one of the job's children that is
     * stuck on a dead mount could keep the writing end open, and the reader would never see the end of the
     * data. */
    int result_fd;
    uint64_t deadline_usec; /* for the next signal */
    bool is_overdue;        /* it has had its SIGTERM */
} JobProcess;

/* To begin, set `limits` and leave the rest zero. */
typedef struct {
    JobLimits limits;
    LIST_OF(JobProcess) processes;
} Jobs;

/* Returns as fork() does, but a negative errno for a failure. The new process is to write its result to
 * `ret_result_fd` and to exit with 0; with any other end, the job counts as dead. */
pid_t jobs_fork(Jobs *jobs, Job *job, int *ret_result_fd);

/* Returns a job whose process has ended or has been killed at its deadline, or NULL if there is none. The
 * caller closes `ret_result_fd`, which is -1 for a dead job. To be called after each SIGCHLD, and at
 * jobs_due_usec(). */
Job *jobs_take_ended(Jobs *jobs, int *ret_result_fd);
uint64_t jobs_due_usec(const Jobs *jobs);

/* Ends all the processes, and drops their results. */
void jobs_stop(Jobs *jobs, const char *runtime_directory);

void priority_raise(void);
void priority_drop(void);
void priority_drop_for_good(void);

/* work.c: what a job's process does, which is one pass of the keeper. */

/* A job's result file begins with this. The replies to its calls follow, framed as in service/channel.h. */
typedef struct {
    bool succeeded;
    /* These four are copied from the Report. They say that the pass has undone another tool's write, that
     * another pass should follow, that an allowance is open, and when the next idle pages are to go back
     * to the kernel (or 0). */
    bool repaired, pending, has_allowance;
    uint64_t return_usec;
    Message unlogged; /* see Keeper.unlogged */

    /* Only from the passes that look at all clusters and may write; see task_is_own(). */
    uint64_t fingerprint; /* follow_fingerprint(), as it was before the look */
    bool has_server_on_pool;
    char summary[256]; /* for the unit's status line */

    /* The indexes in the job's `calls` of those that got no reply, since finding or sizing their clusters
     * took too long for the other calls to wait. Each is to run again in a job of its own. */
    unsigned slow_calls[QUEUE_USER_CALLS_MAX];
    size_t slow_count;
} JobResult;

/* Makes the job's pass, and writes a JobResult and the replies to `result_fd`. It fails only if it cannot
 * write those: a pass that fails is a result too. */
int work_run(LocalKeeper keeper, const Job *job, bool backing_off, int result_fd);

/* watches.c: the inotify watches on the clusters' files. They are added by children that run as the clusters'
 * owners, so that the root process follows no path of an owner's. It therefore cannot tell which watches are
 * still needed. So each pass that looks at all clusters fills a fresh inotify instance, which then replaces
 * the old one. Until then both are read, so that no event is lost. */

/* From the least to the most urgent. */
typedef enum {
    FILES_UNCHANGED,
    FILES_CHANGED,            /* in a way that changes no segment's size, as when a server starts or stops */
    FILES_MAY_CHANGE_SEGMENT, /* as when a config file is edited */
} FileChange;

typedef struct {
    sd_event_source *source; /* NULL if there is no instance */
    int fd;
} WatchInstance;

/* To begin, set `event` and leave the rest zero. */
typedef struct {
    sd_event *event;
    WatchInstance current, fresh;
    FileChange change; /* the most urgent one since the caller last reset this */
} Watches;

/* Opens a fresh inotify instance, for a pass that is about to look at all clusters. If this fails, the pass
 * adds its watches to the current instance, if there is one. */
int watches_renew(Watches *watches);
void watches_replace(Watches *watches, bool fresh_is_complete);

/* The newest instance, for a job to add watches to; or -1. */
int watches_fd(const Watches *watches);
void watches_close_in_job(const Watches *watches, int kept_fd);
void watches_free(Watches *watches);

/* follow.c: puts a pass in the queue when something has changed. A changed file and a lowered pool get an
 * urgent pass at once, and a look afterwards. Pages that are mapped under an allowance, and idle pages that
 * are due to go back, get a look. Everything else shows at the tick. */

typedef struct {
    Queue *queue;
    Watches watches;
    Host host; /* with the pools' counters as they were last read */

    /* When each of these is due; NEVER if it is not. */
    uint64_t tick_usec;
    uint64_t poll_usec;   /* the next reading of the pools' counters */
    uint64_t settle_usec; /* the look that follows a changed file */
    uint64_t return_usec; /* the look that gives idle pages back */

    /* What is known of the last pass that looked at all clusters and could write; see task_is_own(). */
    uint64_t began_usec;
    uint64_t fingerprint;
    bool has_wanted_allowance; /* a changed file has got an urgent pass since `began_usec` */
    bool has_allowance;
    bool pending; /* the next tick is to make a pass, even if it sees no change */

    /* A repair is a pass that undoes another tool's write to a pool or a knob. After several, the daemon
     * backs off for a while, and leaves that tool's values alone; see count_repair(). */
    unsigned repairs;
    uint64_t repairs_end_usec;   /* when the count of repairs starts again from 0 */
    uint64_t backoff_until_usec; /* or 0 */
} Follow;

void follow_init(Follow *follow, sd_event *event, Queue *queue);

/* Puts the passes that are due in the queue. Returns whether a tick was due. To be called after each event,
 * and at follow_due_usec(). */
bool follow_run(Follow *follow);
uint64_t follow_due_usec(const Follow *follow);

void follow_before_job(Follow *follow, const Job *job);
void follow_after_job(Follow *follow, const Job *job, const JobResult *result);

uint64_t follow_fingerprint(void);
bool follow_is_backing_off(const Follow *follow);
void follow_end_backoff(Follow *follow);
