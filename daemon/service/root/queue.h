/* The daemon's one queue: which waiting calls make the next job, and when that job may start. It is told the
 * time, and starts nothing itself.
 *
 * Jobs run side by side. There are four kinds of work: the daemon's own passes, its urgent passes,
 * reservations, and questions (GetStatus and Ask). Each kind has limits of its own, so that none waits for
 * another. The one exception is that reservations wait for the daemon's first pass. */
#pragma once

#include "base/clock.h"
#include "plan/intent.h"
#include "service/varlink.h"

#define NEVER UINT64_MAX /* as a time */

/* Each of these limits holds for reservations and for questions apart. A call counts until it is answered. */
#define QUEUE_USER_CALLS_MAX 192 /* more than the connections that one user may have */
#define QUEUE_CALLS_MAX 512      /* of all users but root together */
#define QUEUE_USER_JOBS_MAX 8
#define QUEUE_USER_SLOW_JOBS_MAX 4 /* of a user's jobs, those for calls that are known to be slow */
#define QUEUE_JOBS_MAX 16          /* of all users but root together */

#define QUEUE_GATHER_USEC MSEC(500) /* how long a running job holds up its user's next one */
#define QUEUE_BURST_USEC SECONDS(5) /* how long a user's questions may run before that user has to rest */

typedef enum {
    /* The daemon's own passes, which look at all clusters. One runs at a time; the first listed goes first.
     */
    TASK_START,
    TASK_APPLY,
    TASK_FOLLOW,

    /* Urgent passes, which only open an allowance, since a server may be starting. One runs at a time. */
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
    uint64_t id;  /* by which the server knows the call's reply */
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
