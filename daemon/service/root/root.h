/* The parts of the root process. */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <systemd/sd-event.h>

#include "base/base.h"
#include "base/error.h"
#include "keeper/keeper.h"
#include "plan/host.h"
#include "plan/intent.h"
#include "service/channel.h"
#include "service/root/queue.h"

/* The allowance for a lowered pool races a server that starts over after a crash, also on a busy host. So the
 * daemon and its jobs for signs run ahead of other processes. They do little, and no user can ask for more.
 */

/* The unit has no capability for this, and has Nice= instead. */
static inline void priority_raise(void)
{
    if (getpriority(PRIO_PROCESS, 0) == 0)
        setpriority(PRIO_PROCESS, 0, -15);
}

/* For every other child. */
static inline void priority_drop(void)
{
    if (getpriority(PRIO_PROCESS, 0) < 0)
        setpriority(PRIO_PROCESS, 0, 0);
}

/* Tells whoever started the daemon that the pool is there: systemd, or the caller of --daemonize. */

typedef struct {
    bool is_ready;
    int pipe_fd; /* to the process that waits for --daemonize, or -1 */
    uint64_t since_usec;
} Readiness;

/* Returns 0 in the daemon, and in the caller 1 once the daemon is ready. */
int ready_daemonize(Readiness *readiness, Error *error);

/* A start that takes long is still a start, so this asks for more time; but after 90 s it lets the boot go
 * on. */
int ready_watch_start(Readiness *readiness, sd_event *event);

/* After the start, and after each reload. */
void ready_announce(Readiness *readiness);

/* What the daemon has in its runtime directory: its lock, its pid file, its socket and the account. Any of
 * them may be deleted under it. */

typedef struct {
    const char *directory;
    int lock_fd, mark_fd, listen_fd, account_copy_fd;
    bool has_init;           /* it was handed a socket, so an init is there to start it again */
    bool owns_socket;        /* it made the socket itself */
    char *socket_path;       /* NULL for an activated socket that is no file */
    struct stat socket_file; /* what was at that path when the socket was new */
} Runtime;

/* -EBUSY if another daemon runs. `ret` needs runtime_close() whatever the result. */
int runtime_open(const char *directory, Runtime *ret, Error *error);

/* Cheap. */
bool runtime_is_whole(const Runtime *runtime);

/* Puts back what is gone; `listen_fd` may then be another. After a failure the daemon has to exit. */
int runtime_restore(Runtime *runtime, Error *error);

/* False if it was deleted or emptied. */
bool runtime_has_account(const Runtime *runtime);

/* Removes the files that are still its own. */
void runtime_close(Runtime *runtime);

/* In a job's child: clients must not queue at a socket that only a job keeps alive. */
void runtime_close_in_child(Runtime *runtime);

/* Who calls. The server reads strangers' bytes, so root does not take its word: it gets the client's
 * connection, and asks the kernel. */

/* -EPERM unless `connection_fd` is a connection that the user `server_uid` accepted on `listen_fd`. */
int caller_identify(int connection_fd, int listen_fd, uid_t server_uid, Caller *ret);

/* The server process as root sees it: started without privileges, replaced when it ends, and not believed
 * about who calls. */

/* The first four members are set by the caller, and the rest is zero. */
typedef struct {
    sd_event *event;
    const char *runtime_directory;
    /* Each call needs a reply, sooner or later. */
    void (*on_call)(void *context, const Packet *packet, Caller caller);
    void *context;

    int listen_fd; /* not ours to close */
    pid_t pid;     /* 0: none runs */
    sd_event_source *exit, *restart;
    sd_event_source *channel; /* NULL: it is closed, and the two descriptors mean nothing */
    int channel_fd;
    int replies_fd; /* those that wait for room in the channel, or -1 */
} ServerProcess;

int spawn_start(ServerProcess *server, int listen_fd, Error *error);

/* Its clients are hung up on. It can be started again. */
void spawn_stop(ServerProcess *server);

void spawn_reply(ServerProcess *server, const uint64_t *ids, size_t id_count, const char *text);
void spawn_refuse(ServerProcess *server, uint64_t id, int code, const char *message);

/* In a job's child: the server ends when root's end of the channel does, so no one else may hold it. */
void spawn_close_in_child(const ServerProcess *server);

/* What a job leaves for the daemon, in a memfd: a JobResult, and then the replies to its calls. Not a pipe,
 * whose end a child that is stuck on a mount could keep open. */

typedef struct {
    bool succeeded;
    bool repaired, pending, has_allowance; /* see Report */
    uint64_t return_usec;                  /* likewise */
    bool has_server_on_pool;               /* told by the daemon's own work only */
    bool shares_reply; /* one reply is for all calls; otherwise each has its own, in order */
    char summary[256]; /* for the status line, or "" */
} JobResult;

/* In place of a reply: the call is to run again, alone. */
#define REPLY_RETRY_ALONE ""

/* The job's side: the result first. */
int result_write(int fd, const JobResult *result);
int result_add_reply(int fd, const char *text);

/* The daemon's side. The replies are mapped, so that a long status leaves nothing in its heap. */
typedef struct {
    JobResult result;
    char *bytes;
    size_t count, offset;
} ResultFile;

int result_open(int fd, ResultFile *ret);

/* NULL after the last. */
const char *result_next_reply(ResultFile *file);
void result_close(ResultFile *file);

/* Runs what the queue picks, each job in a child with a deadline, and hands the replies on. */

/* The `data` of each QueuedCall. */
typedef struct {
    Packet packet;
    Caller caller;
} JobCall;

typedef struct {
    uint64_t looking_usec, writing_usec; /* until SIGTERM */
    uint64_t grace_usec;                 /* from there to SIGKILL */
} JobLimits;

/* Looking takes under 30 s. A writer may then wait 60 s for the lock, and grow the pool for 80 s. */
#define JOB_LIMITS ((JobLimits){ SECONDS(35), SECONDS(175), SECONDS(5) })

typedef struct {
    void *context;
    void (*before)(void *context, const Job *job);
    /* In the child. It is to fill `result_fd` (result.h); if it fails, the job counts as dead. */
    int (*work)(void *context, const Job *job, int result_fd);
    void (*reply)(void *context, const uint64_t *ids, size_t id_count, const char *text);
    /* Also for a job that died, whose result is all zero. */
    void (*after)(void *context, const Job *job, const JobResult *result);
} JobHooks;

typedef struct {
    JobHooks hooks;
    JobLimits limits;
    Queue queue;
    LIST_HEAD(, JobProcess) processes;
    sd_event_source *timer; /* for a call that has to wait */
} Jobs;

/* SIGCHLD has to be blocked. */
int jobs_init(Jobs *jobs, sd_event *event, JobHooks hooks, JobLimits limits);

void jobs_want(Jobs *jobs, Task task);

/* -EBUSY if too many wait; otherwise the call gets exactly one reply. */
int jobs_add_call(Jobs *jobs, const Packet *packet, Caller caller);

/* Ends all jobs, without replies, and frees everything. It waits a few seconds for the one that is writing,
 * and a moment for the others. */
void jobs_stop(Jobs *jobs, const char *runtime_directory);

/* What a job does, in its child: one run of the keeper, and the replies to its calls. */

/* Fills `result_fd` (result.h), and fails only if it cannot. Sets the keeper's `notify` and `stop` itself. */
int work_run(LocalKeeper keeper, const Job *job, bool backing_off, int result_fd);

/* The inotify watches on the clusters' files. The owners' children add them, so root follows none of their
 * paths, and cannot tell which are still needed. So each job that looks at all clusters fills a fresh
 * instance, which then replaces the old one. Until then both are heard, and no event is lost. */

typedef struct {
    sd_event_source *source; /* NULL: there is none */
    int fd;
} WatchInstance;

/* The first three members are set by the caller, and the rest is zero. */
typedef struct {
    sd_event *event;
    void (*on_change)(void *context, bool may_change_size);
    void *context;
    WatchInstance current, fresh;
} Watches;

/* Before such a job. If this fails, the job adds to the old instance, if there is one. */
int watches_renew(Watches *watches);

/* After it. If it did not end well, its instance may lack watches, and the old one stays. */
void watches_settle(Watches *watches, bool is_complete);

/* The newest instance, for a job to add to; or -1. */
int watches_fd(const Watches *watches);

/* In a job's child, which must not keep an instance alive that it does not use. */
void watches_close_others(const Watches *watches, int kept_fd);

void watches_free(Watches *watches);

/* Notices what cannot wait for the tick. A lowered pool shows at once by inotify, and within a second where
 * the writer has a /proc or /sys of its own, whose files are not the ones that are watched. Pages that are
 * mapped while an allowance is open show within a second too. */

/* The first three members are set by the caller, and the rest is zero. */
typedef struct {
    void (*on_lowered)(void *context); /* also after hugekeep's own writes */
    void (*on_mapped)(void *context);
    void *context;
    Host host; /* with the pools as last seen */
    bool has_allowance;
    sd_event_source *poll;
} PoolWatch;

int pool_watch_init(PoolWatch *watch, sd_event *event);
void pool_watch_free(PoolWatch *watch);

/* Polling costs a wake-up a second, so it is only for while one of these holds. */
void pool_watch_set_polling(PoolWatch *watch, bool has_server_on_pool, bool has_allowance);

/* Tells when the plan is due again: a second after a change in the clusters' files, at once for a lowered
 * pool or a used allowance, when idle pages are to go back, and for everything else at a slow tick. The first
 * two get an allowance before any look. Backs off from a fight with another tool. */

typedef struct {
    void *context;
    void (*on_due)(void *context, Task task);
    void (*on_tick)(void *context); /* for other chores, so that they cost no wake-up of their own */
} FollowHooks;

typedef struct {
    FollowHooks hooks;
    Watches watches;
    PoolWatch pools;
    bool has_told_change;  /* since the daemon's own last job began */
    uint64_t renewed_usec; /* when the daemon's own last job began, with fresh watches */
    sd_event_source *settle, *return_due;
    uint64_t fingerprint; /* of what inotify cannot see, at that time */
    bool pending;         /* the next tick is to plan, whatever it sees */
    unsigned repairs;
    uint64_t calm_at_usec, backoff_until_usec;
} Follow;

int follow_init(Follow *follow, sd_event *event, FollowHooks hooks);
void follow_free(Follow *follow);

void follow_before_job(Follow *follow, const Job *job);
void follow_after_job(Follow *follow, const Job *job, const JobResult *result);

bool follow_is_backing_off(const Follow *follow);
void follow_end_backoff(Follow *follow);
