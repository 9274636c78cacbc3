/* The daemon's one queue: which waiting calls make the next job, and when that job may start. It is told the
 * time, and starts nothing itself.
 *
 * Jobs run side by side. There are four kinds of work: the daemon's own passes (its start, Apply, and the
 * pass that follows a change), its urgent passes, reservations (calls of Reserve), and questions (GetStatus
 * and Ask). Each kind has limits of its own, so that none waits for another. The one exception is that
 * reservations wait for the daemon's first pass. */
#pragma once

#include "base/clock.h"
#include "plan/intent.h"
#include "service/varlink.h"

#define NEVER UINT64_MAX /* as a time */

/* Calls of Reserve and questions are counted apart, and each of these limits holds for either count. A call
 * counts until it is answered. */
#define QUEUE_USER_CALLS_MAX 192 /* more than the connections that one user may have */
#define QUEUE_CALLS_MAX 512      /* of all users but root together */
#define QUEUE_USER_JOBS_MAX 8
#define QUEUE_USER_SLOW_JOBS_MAX 4 /* of a user's jobs, those for calls with `is_slow` */
#define QUEUE_JOBS_MAX 16          /* of all users but root together */

/* For this long after a job has started, and while it runs, its user's next calls of that kind wait, so that
 * they can share one job. */
#define QUEUE_GATHER_USEC MSEC(500)
/* A user's next question waits only for the part of that user's debt that exceeds this. */
#define QUEUE_BURST_USEC SECONDS(5)

typedef enum {
    /* The daemon's own passes, which look at all clusters. One runs at a time; the first listed goes first.
     */
    TASK_START,
    TASK_APPLY,
    TASK_FOLLOW,

    /* Urgent passes, for a cluster's file that has changed and for a pool that has become smaller. They only
     * open an allowance, since a server may be starting. One runs at a time. */
    TASK_CHANGED,
    TASK_LOWERED,

    TASK_RESERVE,
    TASK_ASK,
    TASK_STATUS,
} Task;

static inline bool task_is_own(Task task)
{
    return task <= TASK_FOLLOW;
}

static inline bool task_is_urgent(Task task)
{
    return task == TASK_CHANGED || task == TASK_LOWERED;
}

static inline bool task_is_question(Task task)
{
    return task == TASK_ASK || task == TASK_STATUS;
}

typedef struct {
    Task task;
    Caller caller;
    bool is_root; /* the caller is exempt from the limits that all users share */
    bool is_slow; /* its cluster was too slow for a job with other calls, so it is to get a job of its own */
    uint64_t id;  /* by which the socket's server matches the reply to the call */
    Question question;
} QueuedCall;

typedef struct {
    QueuedCall first;          /* gives the job its task, and the user whom it counts against */
    LIST_OF(QueuedCall) calls; /* all that it answers; none where the daemon acts by itself */
    uint64_t started_usec;
} Job;

/* A user owes a second of rest for each second in which a job ran for that user's questions. */
typedef struct {
    uid_t uid;
    uint64_t paid_at_usec; /* when the user will have rested enough */
} Debt;

/* All zero is an empty queue. */
typedef struct {
    LIST_OF(QueuedCall) waiting; /* the oldest first */
    LIST_OF(Job *) running;
    LIST_OF(Debt) debts;
    bool is_wanted[TASK_LOWERED + 1];
    bool has_started; /* the daemon's first pass has ended */
} Queue;

/* -EBUSY if the caller, or all users together, have too many unanswered calls. */
int queue_add(Queue *queue, QueuedCall call);

/* Asks for one of the daemon's own or urgent passes. Asking many times before it starts makes one job. */
void queue_want(Queue *queue, Task task);

/* Returns a job that is to start now, which counts as running until queue_end(). Otherwise it returns NULL,
 * and the time at which a waiting call may start; that is NEVER if none can until a job has ended. */
Job *queue_next(Queue *queue, uint64_t now_usec, uint64_t *ret_again_usec);

/* Puts a call of a job that is about to end back in the queue, to get a job of its own. */
void queue_retry_alone(Queue *queue, QueuedCall call);

/* Frees the job. */
void queue_end(Queue *queue, Job *job, uint64_t now_usec);
void queue_free(Queue *queue);
