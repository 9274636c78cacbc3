#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "keeper/lock.h"
#include "service/root/root.h"
#include "service/service.h"

#define URGENT_NICE (-15)
#define STOP_WAIT_USEC MSEC(200) /* at the daemon's stop, for a job that is not writing */

/* Say that another tool lowers a pool, and a server then crashes. Its postmaster maps a new segment at once,
 * and finds too few pages unless the daemon has opened an allowance by then. To win that race on a busy host
 * too, the daemon's loop and its urgent jobs run at a raised priority. They do little, and no user can make
 * them do more. If whoever started the daemon has chosen a priority, as the unit does with Nice=, that is
 * left as it is. */
void priority_raise(void)
{
    if (getpriority(PRIO_PROCESS, 0) == 0)
        setpriority(PRIO_PROCESS, 0, URGENT_NICE);
}

void priority_drop(void)
{
    if (getpriority(PRIO_PROCESS, 0) < 0)
        setpriority(PRIO_PROCESS, 0, 0);
}

/* Gives up the raised priority, and the right to raise it again. This is for a process that goes on as
 * another user, or starts one that does: with the limit that the unit's LimitNICE= sets, that user could
 * raise the priority again. */
void priority_drop_for_good(void)
{
    priority_drop();
    setrlimit(RLIMIT_NICE, &(struct rlimit){ 0, 0 });
}

static void set_up_new_process(Jobs *jobs, Task task, pid_t daemon)
{
    /* This job's children become other users, who must have no way to another job's result. */
    FOR_EACH_IN(other, jobs->processes)
        close_descriptor(&other->result_fd);
    if (!task_is_urgent(task))
        priority_drop_for_good();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != daemon)
        _exit(ESRCH);
}

pid_t jobs_fork(Jobs *jobs, Job *job, int *ret_result_fd)
{
    Task task = job->first.task;
    uint64_t allowed_usec = task_is_question(task) ? jobs->limits.question_usec : jobs->limits.writer_usec;
    pid_t daemon = getpid();

    AUTO_CLOSE int fd = memfd_create("result", MFD_CLOEXEC);
    pid_t pid = fd < 0 ? -1 : fork();
    if (pid < 0)
        return -errno;
    if (pid == 0) {
        set_up_new_process(jobs, task, daemon);
        *ret_result_fd = TAKE(fd, -1);
        return 0;
    }
    *ADD_TO(jobs->processes) =
        (JobProcess){ job, pid, TAKE(fd, -1), job->started_usec + allowed_usec, false };
    return pid;
}

/* Returns the job of a process that has been reaped with this `status`, and sets `ret_result_fd` if the
 * process succeeded. Returns NULL for a process that the daemon killed for passing its deadline: that job was
 * treated as ended at the kill, and `process.job` was cleared. */
static Job *take_reaped(JobProcess process, int status, int *ret_result_fd)
{
    if (process.job && status == 0) {
        *ret_result_fd = process.result_fd;
        return process.job;
    }
    if (process.job)
        log_line(LOG_ERR,
                 "a helper process of the daemon died (%s); the daemon goes on, and its work is tried again",
                 WIFEXITED(status) ? strerror(WEXITSTATUS(status)) : strsignal(WTERMSIG(status)));
    close_descriptor(&process.result_fd);
    return process.job;
}

/* A job that has passed its deadline first gets SIGTERM, so that it can leave the pools in order, and NULL is
 * returned. At the next call, `grace_usec` later, it gets SIGKILL. A process that is stuck inside the kernel
 * may outlast even that. So the job is returned as ended without waiting, and its process stays in the list
 * until it can be reaped. */
static Job *end_overdue(JobProcess *process, uint64_t grace_usec)
{
    if (!process->is_overdue) {
        log_line(LOG_ERR,
                 "a helper process of the daemon (%d) is not done after %u s, and is being ended. If this "
                 "repeats, a file system probably hangs: run `hugekeep check`, which names the paths that "
                 "give no answer",
                 process->pid, (unsigned)((now_usec() - process->job->started_usec) / SECONDS(1)));
        kill(process->pid, SIGTERM);
        process->is_overdue = true;
        process->deadline_usec = now_usec() + grace_usec;
        return NULL;
    }
    kill(process->pid, SIGKILL);
    process->deadline_usec = NEVER;
    return TAKE(process->job, NULL);
}

Job *jobs_take_ended(Jobs *jobs, int *ret_result_fd)
{
    *ret_result_fd = -1;
    /* From the end, since the last process moves into the place of one that is reaped. */
    for (size_t i = jobs->processes.count; i-- > 0;) {
        JobProcess *process = &jobs->processes.items[i];
        Job *job = NULL;
        int status;

        if (waitpid(process->pid, &status, WNOHANG) > 0) {
            job = take_reaped(*process, status, ret_result_fd);
            *process = jobs->processes.items[--jobs->processes.count];
        } else if (now_usec() >= process->deadline_usec) {
            job = end_overdue(process, jobs->limits.grace_usec);
        }
        if (job)
            return job;
    }
    return NULL;
}

uint64_t jobs_due_usec(const Jobs *jobs)
{
    uint64_t usec = NEVER;

    FOR_EACH_IN(process, jobs->processes)
        usec = MIN(usec, process->deadline_usec);
    return usec;
}

/* Waits for a job that has had SIGTERM, and kills it if that takes too long. The job that holds the pools'
 * lock gets some seconds, since it may have to give back the pages of a growth that was cut short. Any other
 * job is resizing no pool and may be stuck on a hung mount, so it gets only a moment. */
static void await_exit(const Jobs *jobs, pid_t pid, const char *runtime_directory, uint64_t since_usec)
{
    while (waitpid(pid, NULL, WNOHANG) == 0) {
        bool is_writing = lock_writer_pid(runtime_directory) == pid;
        if (now_usec() - since_usec >= (is_writing ? jobs->limits.grace_usec : STOP_WAIT_USEC)) {
            kill(pid, SIGKILL);
            return;
        }
        usleep(MSEC(5));
    }
}

void jobs_stop(Jobs *jobs, const char *runtime_directory)
{
    uint64_t since_usec = now_usec();

    FOR_EACH_IN(process, jobs->processes) {
        kill(process->pid, SIGTERM);
        kill(process->pid, SIGCONT);
    }
    FOR_EACH_IN(process, jobs->processes) {
        await_exit(jobs, process->pid, runtime_directory, since_usec);
        close_descriptor(&process->result_fd);
    }
    free(TAKE(jobs->processes.items, NULL));
    jobs->processes.count = 0;
}
