#include "service/root/queue.h"

#include "base/size.h"

#define FEW_CALLS 4
#define JOBS_KEPT_FOR_IDLE_USERS 4
#define DEBT_KEPT_USEC SECONDS(60) /* longer than the job of any question runs */

static bool is_same_kind(Task a, Task b)
{
    return task_is_own(a) == task_is_own(b) && task_is_urgent(a) == task_is_urgent(b) &&
           task_is_question(a) == task_is_question(b);
}

static bool is_same_user_and_kind(const QueuedCall *a, const QueuedCall *b)
{
    return a->caller.uid == b->caller.uid && is_same_kind(a->task, b->task);
}

/* Counts the calls or jobs that are of the same kind of work as one given call. Each kind has limits of its
 * own, so a user's questions, say, do not count against that user's calls to reserve pages. */
typedef struct {
    size_t own;          /* those of that call's user */
    size_t unprivileged; /* those of all users but root */
} Tally;

static void tally_add(Tally *tally, const QueuedCall *counted, const QueuedCall *call)
{
    tally->own += is_same_user_and_kind(counted, call);
    tally->unprivileged += !counted->is_root && is_same_kind(counted->task, call->task);
}

int queue_add(Queue *queue, QueuedCall call)
{
    Tally calls = { 0 };

    FOR_EACH_IN(other, queue->waiting)
        tally_add(&calls, other, &call);
    FOR_EACH_IN(job, queue->running)
        FOR_EACH_IN(other, (*job)->calls)
            tally_add(&calls, other, &call);

    /* A user who has only a few unanswered calls is let in up to twice the limit that all users share, so
     * that other users' floods do not lock that user out. */
    size_t room = calls.own < FEW_CALLS ? 2 * QUEUE_CALLS_MAX : QUEUE_CALLS_MAX;
    if (calls.own >= QUEUE_USER_CALLS_MAX || (!call.is_root && calls.unprivileged >= room))
        return -EBUSY;
    *ADD_TO(queue->waiting) = call;
    return 0;
}

void queue_want(Queue *queue, Task task)
{
    queue->is_wanted[task] = true;
}

void queue_retry_alone(Queue *queue, QueuedCall call)
{
    call.is_slow = true;
    *ADD_TO(queue->waiting) = call;
}

static Debt *find_debt(const Queue *queue, uid_t uid)
{
    FOR_EACH_IN(debt, queue->debts)
        if (debt->uid == uid)
            return debt;
    return NULL;
}

/* Whether the limits on running jobs allow one more for this call. Of the QUEUE_JOBS_MAX that all users but
 * root share, the last few are kept for users who have no job running. Otherwise two users who flood the
 * daemon, each with QUEUE_USER_JOBS_MAX jobs, would take them all. */
static bool has_room_for_job(const Queue *queue, const QueuedCall *call)
{
    Tally jobs = { 0 };
    size_t slow_jobs = 0;

    FOR_EACH_IN(job, queue->running) {
        tally_add(&jobs, &(*job)->first, call);
        slow_jobs += (*job)->first.is_slow && is_same_user_and_kind(&(*job)->first, call);
    }
    if (jobs.own >= QUEUE_USER_JOBS_MAX || (call->is_slow && slow_jobs >= QUEUE_USER_SLOW_JOBS_MAX))
        return false;
    return call->is_root || jobs.unprivileged < QUEUE_JOBS_MAX - (jobs.own ? JOBS_KEPT_FOR_IDLE_USERS : 0);
}

/* Until when a call waits because its user has just started a job of the same kind. Say that 100 clusters of
 * one owner start at once: while the first one's job runs, the other calls gather, and then share one job. A
 * call is slow if it was put back because its cluster did not answer in time in such a shared job. It gets a
 * job of its own, so it neither waits nor holds others up. */
static uint64_t gathering_end(const Queue *queue, const QueuedCall *call)
{
    uint64_t usec = 0;

    FOR_EACH_IN(job, queue->running)
        if (!call->is_slow && !(*job)->first.is_slow && is_same_user_and_kind(&(*job)->first, call))
            usec = MAX(usec, (*job)->started_usec + QUEUE_GATHER_USEC);
    return usec;
}

/* When a question or a call of Reserve may get a job. NEVER means not before another job has ended. Only a
 * question waits for its user's debt, since a call of Reserve may be holding up a database's start. */
static uint64_t earliest_start(const Queue *queue, const QueuedCall *call)
{
    if ((call->task == TASK_RESERVE && !queue->has_started) || !has_room_for_job(queue, call))
        return NEVER;

    uint64_t usec = gathering_end(queue, call);
    const Debt *debt = find_debt(queue, call->caller.uid);
    if (debt && task_is_question(call->task))
        usec = MAX(usec, size_sub(debt->paid_at_usec, QUEUE_BURST_USEC));
    return usec;
}

static bool may_share_job(const QueuedCall *first, const QueuedCall *other)
{
    if (other->task != first->task || first->task == TASK_APPLY)
        return false;
    if (first->task == TASK_STATUS)
        return true; /* all users get the same status */
    return other->caller.uid == first->caller.uid && !first->is_slow && !other->is_slow;
}

static Job *start_job(Queue *queue, QueuedCall first, uint64_t now_usec)
{
    Job *job = must(malloc(sizeof *job));

    *job = (Job){ .first = first, .started_usec = now_usec };
    *ADD_TO(queue->running) = job; /* NOLINT(bugprone-sizeof-expression): a list of pointers */
    return job;
}

/* Starts a job for one waiting call, and moves into it all other waiting calls that may share it. */
static Job *start_job_for(Queue *queue, size_t index, uint64_t now_usec)
{
    Job *job = start_job(queue, queue->waiting.items[index], now_usec);
    size_t kept = 0;

    for (size_t i = 0; i < queue->waiting.count; i++) {
        const QueuedCall *call = &queue->waiting.items[i];
        if (i == index || may_share_job(&job->first, call))
            *ADD_TO(job->calls) = *call;
        else
            queue->waiting.items[kept++] = *call;
    }
    queue->waiting.count = kept;
    if (!kept)
        free(TAKE(queue->waiting.items, NULL));
    return job;
}

static Job *start_urgent_job(Queue *queue, uint64_t now_usec)
{
    FOR_EACH_IN(job, queue->running)
        if (task_is_urgent((*job)->first.task))
            return NULL;

    for (Task task = TASK_LOWERED; task >= TASK_CHANGED; task--)
        if (TAKE(queue->is_wanted[task], false))
            return start_job(queue, (QueuedCall){ .task = task, .is_root = true }, now_usec);
    return NULL;
}

static Job *start_own_job(Queue *queue, uint64_t now_usec)
{
    FOR_EACH_IN(job, queue->running)
        if (task_is_own((*job)->first.task))
            return NULL;

    for (Task task = TASK_START; task <= TASK_FOLLOW; task++) {
        if (TAKE(queue->is_wanted[task], false))
            return start_job(queue, (QueuedCall){ .task = task, .is_root = true }, now_usec);
        for (size_t i = 0; i < queue->waiting.count; i++)
            if (queue->waiting.items[i].task == task)
                return start_job_for(queue, i, now_usec);
    }
    return NULL;
}

Job *queue_next(Queue *queue, uint64_t now_usec, uint64_t *ret_again_usec)
{
    *ret_again_usec = NEVER;
    Job *own = start_urgent_job(queue, now_usec);
    if (!own)
        own = start_own_job(queue, now_usec);
    if (own)
        return own;

    for (size_t i = 0; i < queue->waiting.count; i++) {
        const QueuedCall *call = &queue->waiting.items[i];
        if (task_is_own(call->task))
            continue;
        uint64_t start_usec = earliest_start(queue, call);
        if (start_usec <= now_usec)
            return start_job_for(queue, i, now_usec);
        *ret_again_usec = MIN(*ret_again_usec, start_usec);
    }
    return NULL;
}

/* Drops the debts that were paid long ago. A debt cannot go as soon as it is paid, since a job of that user's
 * that began earlier may still be running. At that job's end, its cost is added to the old debt's
 * `paid_at_usec`. Without the old debt, the user would pay off both in the same seconds. */
static void forget_old_debts(Queue *queue, uint64_t now_usec)
{
    size_t kept = 0;

    FOR_EACH_IN(debt, queue->debts)
        if (debt->paid_at_usec + DEBT_KEPT_USEC > now_usec)
            queue->debts.items[kept++] = *debt;
    queue->debts.count = kept;
}

/* Adds twice a job's running time to its user's debt, so that the user rests for as long as the job ran. If a
 * user with no debt asks a question that takes 3 s, the debt ends 6 s after that job began. A job is charged
 * only at its end, so a question about a hung cluster does not stop the same user's other questions while it
 * hangs. */
static void charge(Queue *queue, const Job *job, uint64_t now_usec)
{
    Debt *debt = find_debt(queue, job->first.caller.uid);

    if (!debt) {
        debt = ADD_TO(queue->debts);
        debt->uid = job->first.caller.uid;
    }
    debt->paid_at_usec = MAX(debt->paid_at_usec, job->started_usec) + 2 * (now_usec - job->started_usec);
}

void queue_end(Queue *queue, Job *job, uint64_t now_usec)
{
    size_t kept = 0;

    if (job->first.task == TASK_START)
        queue->has_started = true;
    if (!job->first.is_root && task_is_question(job->first.task))
        charge(queue, job, now_usec);
    FOR_EACH_IN(other, queue->running)
        if (*other != job)
            queue->running.items[kept++] = *other;
    queue->running.count = kept;
    forget_old_debts(queue, now_usec);
    free(job->calls.items);
    free(job);
}

void queue_free(Queue *queue)
{
    FOR_EACH_IN(job, queue->running) {
        free((*job)->calls.items);
        free(*job);
    }
    free(queue->running.items);
    free(queue->waiting.items);
    free(queue->debts.items);
    *queue = (Queue){ 0 };
}
