#include "service/root/root.h"

#include "report/fields.h"
#include "service/service.h"
#include "service/varlink.h"

static const Occasion *const OCCASION_OF_TASK[] = {
    [TASK_START] = &OCCASION_START,     [TASK_APPLY] = &OCCASION_APPLY,     [TASK_FOLLOW] = &OCCASION_FOLLOW,
    [TASK_RESERVE] = &OCCASION_RESERVE, [TASK_ASK] = &OCCASION_LOOK,        [TASK_STATUS] = &OCCASION_LOOK,
    [TASK_CHANGED] = &OCCASION_CHANGED, [TASK_LOWERED] = &OCCASION_LOWERED,
};

static volatile sig_atomic_t stop_requested;

static void on_stop_signal(int number)
{
    stop_requested = number;
}

/* Lets SIGTERM reach this job. A job for questions writes nothing, so the signal may simply end it. In any
 * other job it only sets a flag, at which the keeper stops growing the pools and leaves them in order. */
static void accept_stop_signal(Task task)
{
    struct sigaction action = { .sa_handler = task_is_question(task) ? SIG_DFL : on_stop_signal };
    sigset_t stop;

    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigaction(SIGTERM, &action, NULL);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
}

static bool has_requests(Task task)
{
    return task == TASK_ASK || task == TASK_RESERVE;
}

static Request *make_requests(const Job *job)
{
    Request *requests = must(calloc(job->calls.count, sizeof *requests));

    for (size_t i = 0; i < job->calls.count; i++) {
        const QueuedCall *call = &job->calls.items[i];
        const Question *question = &call->question;
        requests[i].caller = call->caller;
        requests[i].size_bytes = question->size_bytes;
        requests[i].page_bytes = question->page_bytes;
        requests[i].nodes = question->nodes;
        requests[i].accepts_fewer = question->partial && job->first.task == TASK_RESERVE;
        SET(requests[i].cluster, question->cluster);
        SET(requests[i].data_directory, question->data_directory);
    }
    return requests;
}

static void summarise(const Report *report, JobResult *result)
{
    unsigned served = 0, managed = 0;
    Message pools = { "" };

    FOR_EACH_IN(pool, report->pools)
        if (pool->current || pool->is_default)
            pools = message_format("%s%s, ", pools.text, PAGES(pool->current, pool->page_bytes));
    FOR_EACH_IN(cluster, report->clusters) {
        served += cluster->fits_after_apply;
        managed += cluster->managed;
        result->has_server_on_pool |= cluster->managed && cluster_uses_pool(cluster);
    }
    PRINT(result->summary, "%s%u of %u clusters have their pages%s", pools.text, served, managed,
          report->is_short ? "; SHORT, see hugekeep status" : "");
    if (report->observing)
        SET(result->summary, "Only observing (observe = yes); the log tells what it would do");
}

static int add_reply(int fd, const QueuedCall *calls, size_t count, json_t *reply)
{
    AUTO_FREE char *text = varlink_text(reply);
    AUTO_FREE uint64_t *ids = must(calloc(count + 1, sizeof *ids));

    for (size_t i = 0; i < count; i++)
        ids[i] = calls[i].id;
    return channel_add_reply(fd, ids, count, text);
}

static int add_answers(int fd, const Job *job, const Report *report, JobResult *result)
{
    int r = 0;

    for (unsigned i = 0; r == 0 && i < report->answers.count; i++) {
        const Answer *answer = &report->answers.items[i];
        const QueuedCall *call = &job->calls.items[i];
        if (answer->code == -EAGAIN && job->calls.count > 1)
            result->slow_calls[result->slow_count++] = i;
        else if (answer->code < 0)
            r = add_reply(fd, call, 1, varlink_failure(answer->code, answer->error.text));
        else
            r = add_reply(fd, call, 1, varlink_reply(answer_to_json(answer)));
    }
    return r;
}

static int write_failure(int fd, const Job *job, int code, const Error *error, JobResult *result)
{
    if (task_is_own(job->first.task) || task_is_urgent(job->first.task))
        log_line(LOG_ERR, "%s", error->text);
    if (task_is_own(job->first.task))
        SET(result->summary, "The last apply failed; see the log");
    return add_reply(fd, job->calls.items, job->calls.count, varlink_failure(code, error->text));
}

static int write_report(int fd, const Job *job, const Report *report, JobResult *result)
{
    Task task = job->first.task;

    result->succeeded = true;
    result->repaired = report->repaired;
    result->pending = report->pending;
    result->has_allowance = report->has_allowance;
    result->return_usec = report->return_usec;
    if (task_is_own(task))
        summarise(report, result);

    if (!job->calls.count)
        return 0;
    if (has_requests(task))
        return add_answers(fd, job, report, result);
    View view = task == TASK_STATUS ? VIEW_STATUS : VIEW_PLAN;
    return add_reply(fd, job->calls.items, job->calls.count, varlink_reply(report_to_json(report, view)));
}

int work_run(LocalKeeper keeper, const Job *job, bool backing_off, int result_fd)
{
    Task task = job->first.task;
    AUTO_FREE Request *requests = has_requests(task) ? make_requests(job) : NULL;
    Intent intent = {
        .occasion = OCCASION_OF_TASK[task],
        .requests = requests,
        .request_count = requests ? job->calls.count : 0,
        .is_daemon = true,
        .backing_off = backing_off,
    };
    CLEANUP(report_free) Report report = { 0 };
    JobResult result = { 0 };
    Error error = { "" };

    /* Calls for the status share one job, even those of different users, and all get the same reply. So that
     * reply must not depend on who called first. */
    if (task != TASK_STATUS)
        intent.caller = job->first.caller;
    /* An urgent pass races a PostgreSQL server's start, and all that it needs is in this boot's account. So
     * it does not read state.json, the file of what outlasts a reboot. */
    if (task_is_urgent(task))
        keeper.places.state_directory = NULL;
    keeper.stop = &stop_requested;
    accept_stop_signal(task);
    if (task_is_own(task))
        result.fingerprint = follow_fingerprint();

    int r = local_run(&keeper, intent, &report, &error);
    /* The file begins with the JobResult, but that is complete only after the replies have been written. So
     * the replies are written first, behind a gap of its size. */
    if (lseek(result_fd, sizeof result, SEEK_SET) < 0)
        return -errno;
    if (keeper.unlogged)
        result.unlogged = *keeper.unlogged;
    if (r < 0)
        r = write_failure(result_fd, job, r, &error, &result);
    else
        r = write_report(result_fd, job, &report, &result);
    if (r < 0)
        return r;
    return pwrite(result_fd, &result, sizeof result, 0) == sizeof result ? 0 : -EIO;
}
