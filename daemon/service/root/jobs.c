#include "service/root/root.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/text.h"
#include "base/user.h"
#include "keeper/lock.h"
#include "service/event.h"
#include "service/service.h"
#include "service/varlink.h"

#define STOP_MOMENT_USEC MSEC(200)
#define BATCH_WORTH_TRIMMING 8

static const Task TASK_OF_METHOD[METHOD_COUNT] = {
    [METHOD_STATUS] = TASK_STATUS,
    [METHOD_ASK] = TASK_ASK,
    [METHOD_RESERVE] = TASK_RESERVE,
    [METHOD_APPLY] = TASK_APPLY,
};

typedef struct JobProcess {
    LIST_ENTRY(JobProcess) link;
    Jobs *jobs;
    Job *job; /* NULL once it is given up on, and only its exit is still to come */
    pid_t pid;
    int result_fd;
    bool is_overdue;
    sd_event_source *exit, *deadline;
} JobProcess;

static void start_due_jobs(Jobs *jobs);

static void reply_to_all(Jobs *jobs, const Job *job, const char *text)
{
    AUTO_FREE uint64_t *ids = NULL;
    size_t count = 0;

    FOR_EACH_IN(queued, job->calls) {
        AUTO_FREE JobCall *call = queued->data;
        *APPEND(ids, count) = call->packet.id;
    }
    if (count)
        jobs->hooks.reply(jobs->hooks.context, ids, count, text);
}

static void reply_to_each(Jobs *jobs, const Job *job, ResultFile *file, const char *otherwise)
{
    FOR_EACH_IN(queued, job->calls) {
        const char *text = result_next_reply(file);
        if (text && text_equal(text, REPLY_RETRY_ALONE)) {
            queue_retry_alone(&jobs->queue, *queued);
            continue;
        }
        AUTO_FREE JobCall *call = queued->data;
        jobs->hooks.reply(jobs->hooks.context, &call->packet.id, 1, text ? text : otherwise);
    }
}

/* `result_fd` is -1 for a job that did not get to its end. */
static void finish(Jobs *jobs, Job *job, int result_fd)
{
    AUTO_FREE char *lost = varlink_text(varlink_failure(-EAGAIN, "the daemon could not finish; see its log"));
    CLEANUP(result_close) ResultFile file = { 0 };
    bool is_large = job->calls.count >= BATCH_WORTH_TRIMMING;

    if (result_fd >= 0)
        result_open(result_fd, &file);
    if (file.result.shares_reply) {
        const char *text = result_next_reply(&file);
        reply_to_all(jobs, job, text ? text : lost);
    } else {
        reply_to_each(jobs, job, &file, lost);
    }
    jobs->hooks.after(jobs->hooks.context, job, &file.result);
    queue_end(&jobs->queue, job, now_usec());
    if (is_large)
        malloc_trim(0);
}

static void process_free(JobProcess *process)
{
    LIST_REMOVE(process, link);
    event_source_end(process->exit);
    event_source_end(process->deadline);
    close_descriptor(&process->result_fd);
    free(process);
}

static int on_job_exit(sd_event_source *source, const siginfo_t *end, void *userdata)
{
    JobProcess *process = userdata;
    Jobs *jobs = process->jobs;
    bool has_exited = end->si_code == CLD_EXITED, has_result = has_exited && end->si_status == 0;

    (void)source;
    if (process->job && !has_result)
        log_line(LOG_ERR, "a job of the daemon's died (%s)",
                 has_exited ? strerror(end->si_status) : strsignal(end->si_status));
    /* sd-event reaps the child after this call, but not if its source is gone. */
    waitpid(process->pid, NULL, WNOHANG);
    if (process->job)
        finish(jobs, process->job, has_result ? process->result_fd : -1);
    process_free(process);
    start_due_jobs(jobs);
    return 0;
}

static int on_deadline(sd_event_source *source, uint64_t usec, void *userdata)
{
    JobProcess *process = userdata;
    Jobs *jobs = process->jobs;

    (void)usec;
    if (!TAKE(process->is_overdue, true)) {
        log_line(LOG_ERR, "a job of the daemon's (process %d) is not done after %u s; ending it",
                 process->pid, (unsigned)((now_usec() - process->job->started_usec) / SECONDS(1)));
        kill(process->pid, SIGTERM);
        sd_event_source_set_time(source, now_usec() + jobs->limits.grace_usec);
        return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
    }

    /* Inside the kernel it may outlast even this, so nothing waits for its exit. */
    kill(process->pid, SIGKILL);
    finish(jobs, TAKE(process->job, NULL), -1);
    start_due_jobs(jobs);
    return 0;
}

static _Noreturn void run_child(const JobProcess *process, pid_t daemon)
{
    const JobHooks *hooks = &process->jobs->hooks;
    JobProcess *other;

    /* What the job forks becomes someone else, and is to have no way to another job's result. */
    LIST_FOREACH(other, &process->jobs->processes, link)
        if (other != process)
            close_descriptor(&other->result_fd);
    if (!task_is_urgent(process->job->first.task))
        priority_drop();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != daemon)
        _exit(ESRCH);
    _exit(-hooks->work(hooks->context, process->job, process->result_fd));
}

static int process_start(JobProcess *process)
{
    const JobLimits *limits = &process->jobs->limits;
    const Job *job = process->job;
    sd_event *event = sd_event_source_get_event(process->jobs->timer);
    uint64_t allowed_usec = task_is_question(job->first.task) ? limits->looking_usec : limits->writing_usec;
    pid_t daemon = getpid();

    process->result_fd = memfd_create("result", MFD_CLOEXEC);
    if (process->result_fd < 0)
        return -errno;
    int r = sd_event_add_time(event, &process->deadline, CLOCK_MONOTONIC, job->started_usec + allowed_usec, 0,
                              on_deadline, process);
    if (r < 0)
        return r;

    process->pid = fork();
    if (process->pid < 0)
        return -errno;
    if (process->pid == 0)
        run_child(process, daemon);
    r = sd_event_add_child(event, &process->exit, process->pid, WEXITED, on_job_exit, process);
    if (r < 0 && kill(process->pid, SIGKILL) == 0)
        waitpid(process->pid, NULL, 0);
    return r;
}

static void start(Jobs *jobs, Job *job)
{
    JobProcess *process = must(malloc(sizeof *process));

    *process = (JobProcess){ .jobs = jobs, .job = job, .result_fd = -1 };
    LIST_INSERT_HEAD(&jobs->processes, process, link);
    jobs->hooks.before(jobs->hooks.context, job);

    int r = process_start(process);
    if (r < 0) {
        log_line(LOG_ERR, "cannot start a job: %s", strerror(-r));
        process_free(process);
        finish(jobs, job, -1);
    }
}

static void start_due_jobs(Jobs *jobs)
{
    uint64_t again_usec;

    for (Job *job; (job = queue_next(&jobs->queue, now_usec(), &again_usec));)
        start(jobs, job);
    sd_event_source_set_time(jobs->timer, again_usec);
    sd_event_source_set_enabled(jobs->timer, again_usec == UINT64_MAX ? SD_EVENT_OFF : SD_EVENT_ONESHOT);
}

static int on_timer(sd_event_source *source, uint64_t usec, void *userdata)
{
    (void)source, (void)usec;
    start_due_jobs(userdata);
    return 0;
}

int jobs_init(Jobs *jobs, sd_event *event, JobHooks hooks, JobLimits limits)
{
    *jobs = (Jobs){ .hooks = hooks, .limits = limits };
    return sd_event_add_time(event, &jobs->timer, CLOCK_MONOTONIC, UINT64_MAX, MSEC(1), on_timer, jobs);
}

void jobs_want(Jobs *jobs, Task task)
{
    queue_want(&jobs->queue, task);
    start_due_jobs(jobs);
}

int jobs_add_call(Jobs *jobs, const Packet *packet, Caller caller)
{
    JobCall *call = must(malloc(sizeof *call));
    QueuedCall queued = {
        .task = TASK_OF_METHOD[packet->method],
        .uid = caller.uid,
        .is_root = caller_is_administrator(caller.uid),
        .data = call,
    };

    *call = (JobCall){ *packet, caller };
    int r = queue_add(&jobs->queue, queued);
    if (r < 0)
        free(call);
    else
        start_due_jobs(jobs);
    return r;
}

/* A growth that is cut short gives its pages back, which is worth a wait. A job that does not hold the lock
 * has changed nothing, and may be waiting for a hung mount. */
static void await_exit(const Jobs *jobs, pid_t pid, const char *runtime_directory, uint64_t since_usec)
{
    while (waitpid(pid, NULL, WNOHANG) == 0) {
        bool is_writing = lock_writer_pid(runtime_directory) == pid;
        if (now_usec() - since_usec >= (is_writing ? jobs->limits.grace_usec : STOP_MOMENT_USEC)) {
            kill(pid, SIGKILL);
            return;
        }
        usleep(MSEC(5));
    }
}

void jobs_stop(Jobs *jobs, const char *runtime_directory)
{
    uint64_t since_usec = now_usec();
    JobProcess *process, *next;

    LIST_FOREACH(process, &jobs->processes, link) {
        kill(process->pid, SIGTERM);
        kill(process->pid, SIGCONT);
    }
    for (process = LIST_FIRST(&jobs->processes); process; process = next) {
        next = LIST_NEXT(process, link);
        await_exit(jobs, process->pid, runtime_directory, since_usec);
        process_free(process);
    }

    FOR_EACH_IN(job, jobs->queue.running)
        FOR_EACH_IN(queued, (*job)->calls)
            free(queued->data);
    FOR_EACH_IN(queued, jobs->queue.waiting)
        free(queued->data);
    queue_free(&jobs->queue);
    jobs->timer = event_source_end(jobs->timer);
}
