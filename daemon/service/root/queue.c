#include "service/root/queue.h"

#include "base/size.h"

#define NEVER UINT64_MAX
#define FEW_CALLS 4
#define JOBS_KEPT_FOR_NEWCOMERS 4

static bool is_same_kind(Task a, Task b)
{
    return task_is_own(a) == task_is_own(b) && task_is_urgent(a) == task_is_urgent(b) &&
           task_is_question(a) == task_is_question(b);
}

static bool is_same_user_and_kind(const QueuedCall *a, const QueuedCall *b)
{
    return a->uid == b->uid && is_same_kind(a->task, b->task);
}

typedef struct {
    size_t own;          /* of one user */
    size_t unprivileged; /* of all users but root */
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

static Debt *find_debt(const Queue *queue, const QueuedCall *call)
{
    FOR_EACH_IN(debt, queue->debts)
        if (debt->uid == call->uid && debt->for_questions == task_is_question(call->task))
            return debt;
    return NULL;
}

static uint64_t rest_end(const Queue *queue, const QueuedCall *call)
{
    const Debt *debt = find_debt(queue, call);

    return debt ? size_sub(debt->paid_at_usec, QUEUE_BURST_USEC) : 0;
}

/* One that is in debt itself does not count while it waits, or two users would wait for each other. */
static bool another_user_reserves(const Queue *queue, uid_t uid, uint64_t now_usec)
{
    FOR_EACH_IN(job, queue->running)
        if ((*job)->first.task == TASK_RESERVE && (*job)->first.uid != uid)
            return true;
    FOR_EACH_IN(other, queue->waiting)
        if (other->task == TASK_RESERVE && other->uid != uid && rest_end(queue, other) <= now_usec)
            return true;
    return false;
}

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
    return call->is_root || jobs.unprivileged < QUEUE_JOBS_MAX - (jobs.own ? JOBS_KEPT_FOR_NEWCOMERS : 0);
}

/* Waiting for a job that is about to end gathers the next batch. For a slow one it would gain nothing. */
static uint64_t fresh_job_end(const Queue *queue, const QueuedCall *call)
{
    uint64_t usec = 0;

    FOR_EACH_IN(job, queue->running)
        if (!call->is_slow && !(*job)->first.is_slow && is_same_user_and_kind(&(*job)->first, call))
            usec = MAX(usec, (*job)->started_usec + QUEUE_FRESH_USEC);
    return usec;
}

/* For a question or a reservation. NEVER means: not before another job has ended. */
static uint64_t earliest_start(const Queue *queue, const QueuedCall *call, uint64_t now_usec)
{
    if ((call->task == TASK_RESERVE && !queue->has_started) || !has_room_for_job(queue, call))
        return NEVER;

    uint64_t rest_usec = rest_end(queue, call), fresh_usec = fresh_job_end(queue, call);
    /* A database waits for a reservation, so that rests only where someone else gains by it. */
    if (call->task == TASK_RESERVE && rest_usec > now_usec &&
        !another_user_reserves(queue, call->uid, now_usec))
        return fresh_usec;
    return MAX(rest_usec, fresh_usec);
}

static bool may_share_job(const QueuedCall *first, const QueuedCall *other)
{
    if (other->task != first->task || first->task == TASK_APPLY)
        return false;
    if (first->task == TASK_STATUS)
        return true; /* everyone gets the same answer */
    return other->uid == first->uid && !first->is_slow && !other->is_slow;
}

static Job *start_job(Queue *queue, QueuedCall first, uint64_t now_usec)
{
    Job *job = must(malloc(sizeof *job));

    *job = (Job){ .first = first, .started_usec = now_usec, .unpaid_since_usec = now_usec };
    *ADD_TO(queue->running) = job; /* NOLINT(bugprone-sizeof-expression): a list of pointers */
    return job;
}

static Job *start_job_for(Queue *queue, const QueuedCall *first, uint64_t now_usec)
{
    Job *job = start_job(queue, *first, now_usec);
    size_t kept = 0;

    FOR_EACH_IN(call, queue->waiting)
        if (call == first || may_share_job(&job->first, call))
            *ADD_TO(job->calls) = *call;
        else
            queue->waiting.items[kept++] = *call;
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
        FOR_EACH_IN(call, queue->waiting)
            if (call->task == task)
                return start_job_for(queue, call, now_usec);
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

    FOR_EACH_IN(call, queue->waiting) {
        if (task_is_own(call->task))
            continue;
        uint64_t start_usec = earliest_start(queue, call, now_usec);
        if (start_usec <= now_usec)
            return start_job_for(queue, call, now_usec);
        *ret_again_usec = MIN(*ret_again_usec, start_usec);
    }
    return NULL;
}

static void forget_paid_debts(Queue *queue, uint64_t now_usec)
{
    uint64_t unpaid_since_usec = now_usec;
    size_t kept = 0;

    /* A debt that was open when a job began still bears on what that job will cost. */
    FOR_EACH_IN(job, queue->running)
        unpaid_since_usec = MIN(unpaid_since_usec, (*job)->unpaid_since_usec);
    FOR_EACH_IN(debt, queue->debts)
        if (debt->paid_at_usec > unpaid_since_usec)
            queue->debts.items[kept++] = *debt;
    queue->debts.count = kept;
}

/* A user pays for the time in which any job of theirs ran, and only when the oldest of them ends. So jobs
 * that wait for a hung cluster do not stop their user's others meanwhile, and do not add up. */
static void charge(Queue *queue, const Job *ended, uint64_t now_usec)
{
    bool is_younger = false;

    FOR_EACH_IN(job, queue->running) {
        if (*job == ended) {
            is_younger = true;
        } else if (is_same_user_and_kind(&(*job)->first, &ended->first)) {
            if (!is_younger)
                return;
            (*job)->unpaid_since_usec = now_usec;
        }
    }

    Debt *debt = find_debt(queue, &ended->first);
    if (!debt) {
        debt = ADD_TO(queue->debts);
        *debt = (Debt){ .uid = ended->first.uid, .for_questions = task_is_question(ended->first.task) };
    }
    debt->paid_at_usec =
        MAX(debt->paid_at_usec, ended->unpaid_since_usec) + 2 * (now_usec - ended->unpaid_since_usec);
}

void queue_end(Queue *queue, Job *job, uint64_t now_usec)
{
    size_t kept = 0;

    if (job->first.task == TASK_START)
        queue->has_started = true;
    if (!job->first.is_root)
        charge(queue, job, now_usec);
    FOR_EACH_IN(other, queue->running)
        if (*other != job)
            queue->running.items[kept++] = *other;
    queue->running.count = kept;
    forget_paid_debts(queue, now_usec);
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
