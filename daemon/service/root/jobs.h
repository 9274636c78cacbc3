/* Runs what the queue picks, each job in a child with a deadline, and hands the replies on. */
#pragma once

#include <sys/queue.h>
#include <systemd/sd-event.h>

#include "plan/intent.h"
#include "service/channel.h"
#include "service/root/queue.h"
#include "service/root/result.h"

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
