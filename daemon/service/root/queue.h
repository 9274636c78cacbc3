/* The daemon's one queue: which waiting calls make the next job, and when it may start. Pure: it is told
 * the time, and starts nothing itself.
 *
 * Jobs run side by side. Questions (statuses and asks) and reservations are two kinds of work, with limits
 * of their own, so neither waits for the other; and neither waits for the daemon's own work, except that
 * reservations wait for its start. */
#pragma once

#include <sys/types.h>

#include "base/base.h"
#include "base/clock.h"

/* All of these count one kind of work. Calls count until they are answered. */
#define QUEUE_USER_CALLS_MAX 192 /* more than the connections that a user may have */
#define QUEUE_CALLS_MAX 512      /* of all but root; twice that for users who have few */
#define QUEUE_USER_JOBS_MAX 8
#define QUEUE_USER_SLOW_JOBS_MAX 4 /* of those, for calls that are known to be slow */
#define QUEUE_JOBS_MAX 16          /* of all but root; the last few are for users who have none */

#define QUEUE_FRESH_USEC MSEC(500)  /* how long a job holds up its user's next one */
#define QUEUE_BURST_USEC SECONDS(5) /* how far a user may be over half of the time */

typedef enum {
    /* The daemon's own work, of which one runs at a time, in this order. */
    TASK_START,
    TASK_APPLY,
    TASK_FOLLOW,

    /* Urgent, since a start may need more. Each is over in a moment, and waits only for the other. */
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
    uid_t uid;
    bool is_root;
    bool is_slow; /* it held a batch up, and is to run alone */
    void *data;   /* the queue's caller's */
} QueuedCall;

typedef struct {
    QueuedCall first;          /* the job has its task, and counts against its user */
    LIST_OF(QueuedCall) calls; /* none where the daemon acts by itself */
    uint64_t started_usec;
    uint64_t unpaid_since_usec;
} Job;

/* Each second of a user's work has to be matched by a second without any. */
typedef struct {
    uid_t uid;
    bool for_questions;
    uint64_t paid_at_usec;
} Debt;

/* All zero is an empty queue. */
typedef struct {
    LIST_OF(QueuedCall) waiting; /* the oldest first */
    LIST_OF(Job *) running;      /* likewise */
    LIST_OF(Debt) debts;
    bool is_wanted[TASK_LOWERED + 1];
    bool has_started; /* the first TASK_START has ended */
} Queue;

/* -EBUSY beyond the limits. */
int queue_add(Queue *queue, QueuedCall call);

/* For the daemon's own work and for urgent tasks. Wanting it many times before it starts makes one job. */
void queue_want(Queue *queue, Task task);

/* A job that is to start now. Or NULL, with the time at which to ask again if nothing is added and no job
 * ends until then; UINT64_MAX for never. */
Job *queue_next(Queue *queue, uint64_t now_usec, uint64_t *ret_again_usec);

/* For a call of a job that is about to end: it waits again, to run alone. */
void queue_retry_alone(Queue *queue, QueuedCall call);

/* Frees the job. */
void queue_end(Queue *queue, Job *job, uint64_t now_usec);

/* Frees what is the queue's own, which the calls' data is not. */
void queue_free(Queue *queue);
