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

/* A writer has to leave the pool in order; a question can simply die. */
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
        const JobCall *call = job->calls.items[i].data;
        const Question *question = &call->packet.question;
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
    Path pools = { "" };

    FOR_EACH_IN(pool, report->pools)
        if (pool->current || pool->is_default)
            pools =
                path_format("%s%" PRIu64 " pages of %s, ", pools.text, pool->current, SIZE(pool->page_bytes));
    FOR_EACH_IN(cluster, report->clusters) {
        served += cluster->fits_after_apply;
        managed += cluster->managed;
        result->has_server_on_pool |= cluster->managed && cluster_uses_pool(cluster);
    }
    PRINT(result->summary, "%s%u of %u clusters served%s", pools.text, served, managed,
          report->is_short ? "; SHORT, see hugekeep status" : "");
}

static int add_reply(int result_fd, json_t *reply)
{
    AUTO_FREE char *text = varlink_text(reply);

    return result_add_reply(result_fd, text);
}

static int add_answer(int result_fd, const Answer *answer, bool is_in_batch)
{
    if (answer->code == -EAGAIN && is_in_batch)
        return result_add_reply(result_fd, REPLY_RETRY_ALONE);
    if (answer->code < 0)
        return add_reply(result_fd, varlink_failure(answer->code, answer->error.text));
    return add_reply(result_fd, varlink_reply(answer_to_json(answer)));
}

static int write_failure(int result_fd, const Job *job, int code, const Error *error)
{
    JobResult result = { .shares_reply = true };

    if (task_is_own(job->first.task) || task_is_urgent(job->first.task))
        log_line(LOG_ERR, "%s", error->text);
    if (task_is_own(job->first.task))
        SET(result.summary, "The last apply failed; see the log");
    int r = result_write(result_fd, &result);
    return r < 0 ? r : add_reply(result_fd, varlink_failure(code, error->text));
}

static int write_report(int result_fd, const Job *job, const Report *report)
{
    Task task = job->first.task;
    JobResult result = {
        .succeeded = true,
        .repaired = report->repaired,
        .pending = report->pending,
        .has_allowance = report->has_allowance,
        .return_usec = report->return_usec,
        .shares_reply = !has_requests(task),
    };

    if (task_is_own(task))
        summarise(report, &result);
    int r = result_write(result_fd, &result);
    if (r < 0 || !job->calls.count)
        return r;

    if (result.shares_reply) {
        View view = task == TASK_STATUS ? VIEW_STATUS : VIEW_PLAN;
        return add_reply(result_fd, varlink_reply(report_to_json(report, view)));
    }
    FOR_EACH_IN(answer, report->answers)
        if (r == 0)
            r = add_answer(result_fd, answer, job->calls.count > 1);
    return r;
}

int work_run(LocalKeeper keeper, const Job *job, bool backing_off, int result_fd)
{
    Task task = job->first.task;
    const JobCall *first = job->first.data;
    AUTO_FREE Request *requests = has_requests(task) ? make_requests(job) : NULL;
    Intent intent = {
        .occasion = OCCASION_OF_TASK[task],
        .requests = requests,
        .request_count = requests ? job->calls.count : 0,
        .is_daemon = true,
        .backing_off = backing_off,
    };
    CLEANUP(report_free) Report report = { 0 };
    Error error = { "" };

    /* A status goes to many callers, so it must not depend on one. */
    if (first && task != TASK_STATUS)
        intent.caller = first->caller;
    /* It races a server's start, and all that it needs is in this boot's account. */
    if (task_is_urgent(task))
        keeper.places.state_directory = NULL;
    keeper.notify = log_notice;
    keeper.stop = &stop_requested;
    accept_stop_signal(task);

    int r = local_run(&keeper, intent, &report, &error);
    return r < 0 ? write_failure(result_fd, job, r, &error) : write_report(result_fd, job, &report);
}
