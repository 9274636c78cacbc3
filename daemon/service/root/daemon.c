/* The root process of `serve`: its start, loop, reload and stop. The loop only schedules. Each pass runs in a
 * job, which is a short-lived process. So the root process stays small, and still answers systemd's watchdog
 * while a job waits seconds for the kernel to grow a pool. */
#include "service/service.h"

#include <malloc.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>

#include "base/user.h"
#include "keeper/keeper.h"
#include "kernel/kernel.h"
#include "service/root/root.h"

#define BROKEN_CONFIG "Broken config, running on the last good one. "

static const Task TASK_OF_METHOD[METHOD_COUNT] = {
    [METHOD_STATUS] = TASK_STATUS,
    [METHOD_ASK] = TASK_ASK,
    [METHOD_RESERVE] = TASK_RESERVE,
    [METHOD_APPLY] = TASK_APPLY,
};

typedef struct {
    const DaemonOptions *options;
    Config config;
    Error config_error; /* empty while the config is good */
    bool is_stopping;
    bool is_to_check_runtime; /* a tick or a reload asks to put deleted runtime files back */
    sd_event *event;
    Readiness readiness;
    Runtime runtime;
    ServerProcess server;
    Queue queue;
    Jobs jobs;
    Follow follow;
    /* The log lines of urgent passes' writes. An urgent pass makes no look, so it cannot name the cluster
     * that it wrote for. Its lines are kept here for the next job that may write, which logs them with its
     * own. */
    Message unlogged;
} Daemon;

static bool has_broken_config(const Daemon *daemon)
{
    return daemon->config_error.text[0];
}

static void tell_config_error(const Daemon *daemon)
{
    AUTO_FREE char *line = text_printable(daemon->config_error.text);

    log_line(LOG_ERR,
             "HUGEKEEP'S CONFIG IS BROKEN, so the daemon goes on with the last good one: %s. Correct that, "
             "then run " RUN_APPLY ".",
             daemon->config_error.text);
    sd_notifyf(0, "STATUS=" BROKEN_CONFIG "%s", line);
}

static int load_first_config(Daemon *daemon, Error *error)
{
    if (config_load(daemon->options->config_file, &daemon->config, &daemon->config_error) == 0) {
        daemon->config_error.text[0] = '\0';
        return 0;
    }
    config_free(&daemon->config);
    if (last_good_load(&daemon->options->places, &daemon->config) < 0)
        return error_set(error, -EINVAL, "%s", daemon->config_error.text);
    tell_config_error(daemon);
    return 0;
}

static int reload_config(Daemon *daemon)
{
    Config config;

    int r = config_load(daemon->options->config_file, &config, &daemon->config_error);
    if (r < 0) {
        config_free(&config);
        tell_config_error(daemon);
        return r;
    }
    config_free(&daemon->config);
    daemon->config = config;
    daemon->config_error.text[0] = '\0';
    follow_end_backoff(&daemon->follow);
    return 0;
}

static void on_call(void *context, const Packet *packet, Caller caller)
{
    Daemon *daemon = context;
    bool is_apply = packet->method == METHOD_APPLY;
    QueuedCall call = { .task = TASK_OF_METHOD[packet->method],
                        .caller = caller,
                        .is_root = caller_is_administrator(caller.uid),
                        .id = packet->id,
                        .question = packet->question };

    if (is_apply && !call.is_root)
        spawn_refuse(&daemon->server, packet->id, -EPERM, "only root may apply");
    else if (is_apply && reload_config(daemon) < 0)
        spawn_refuse(&daemon->server, packet->id, -EINVAL, daemon->config_error.text);
    else if (queue_add(&daemon->queue, call) < 0)
        spawn_refuse(&daemon->server, packet->id, -EBUSY, "too many calls are waiting; try again");
}

static LocalKeeper keeper_of(Daemon *daemon)
{
    return (LocalKeeper){
        .config = &daemon->config,
        .config_error = has_broken_config(daemon) ? daemon->config_error.text : NULL,
        .config_file = daemon->options->config_file,
        .places = daemon->options->places,
        .account_copy_fd = &daemon->runtime.account_copy_fd,
        .notify = log_notice,
        .unlogged = &daemon->unlogged,
    };
}

static _Noreturn void run_as_job(Daemon *daemon, const Job *job, int result_fd)
{
    int watch_fd = task_is_question(job->first.task) ? -1 : watches_fd(&daemon->follow.watches);
    LocalKeeper keeper = keeper_of(daemon);

    if (task_is_question(job->first.task))
        keeper.unlogged = NULL;
    keeper.watch_fd = watch_fd >= 0 ? &watch_fd : NULL;
    /* The daemon's descriptors are closed one by one, and not all at once. The job needs those of the journal
     * and of syslog, and their libraries do not tell which they are. */
    spawn_close_in_job(&daemon->server);
    runtime_close_in_job(&daemon->runtime);
    watches_close_in_job(&daemon->follow.watches, watch_fd);
    close_descriptor(&daemon->readiness.pipe_fd);
    _exit(-work_run(keeper, job, follow_is_backing_off(&daemon->follow), result_fd));
}

/* Passes a job's replies on, and returns its result. `result_fd` is -1 for a job that died: its callers are
 * told to try again, and its result is all zero. */
static JobResult answer_calls(Daemon *daemon, const Job *job, int result_fd)
{
    JobResult result;

    if (result_fd < 0 || pread(result_fd, &result, sizeof result, 0) != sizeof result) {
        FOR_EACH_IN(call, job->calls)
            spawn_refuse(&daemon->server, call->id, -EAGAIN, "the daemon could not finish; see its log");
        return (JobResult){ 0 };
    }
    if (job->calls.count)
        spawn_pass_replies(&daemon->server, result_fd, sizeof result);
    FOR_EACH(index, result.slow_calls, result.slow_count)
        queue_retry_alone(&daemon->queue, job->calls.items[*index]);
    return result;
}

static void end_job(Daemon *daemon, Job *job, int result_fd)
{
    JobResult result = answer_calls(daemon, job, result_fd);
    bool is_reload = job->first.task == TASK_APPLY && !job->calls.count;

    if (result.unlogged.text[0])
        daemon->unlogged = message_format("%s%s", daemon->unlogged.text, result.unlogged.text);
    if (result.summary[0])
        sd_notifyf(0, "STATUS=%s%s", has_broken_config(daemon) ? BROKEN_CONFIG : "", result.summary);
    if (job->first.task == TASK_START || is_reload)
        ready_announce(&daemon->readiness);
    follow_after_job(&daemon->follow, job, &result);
    queue_end(&daemon->queue, job, now_usec());
    malloc_trim(0);
}

static void end_jobs(Daemon *daemon)
{
    int result_fd;

    for (Job *job; (job = jobs_take_ended(&daemon->jobs, &result_fd));) {
        end_job(daemon, job, result_fd);
        close_descriptor(&result_fd);
    }
}

/* Starts every job that the queue allows now. Returns the time at which the queue may allow another. */
static uint64_t start_jobs(Daemon *daemon)
{
    uint64_t again_usec;

    for (Job *job; (job = queue_next(&daemon->queue, now_usec(), &again_usec));) {
        int result_fd = -1;

        follow_before_job(&daemon->follow, job);
        pid_t pid = jobs_fork(&daemon->jobs, job, &result_fd);
        if (pid == 0)
            run_as_job(daemon, job, result_fd);
        if (pid > 0 && !task_is_question(job->first.task))
            daemon->unlogged.text[0] = '\0';
        if (pid < 0) {
            log_line(LOG_ERR, "cannot start a job: %s", strerror(-pid));
            end_job(daemon, job, -1);
        }
    }
    return again_usec;
}

static int restore_runtime_files(Daemon *daemon, Error *error)
{
    int listen_fd = daemon->runtime.listen_fd;

    /* If the account's file was deleted, a pass is all that it takes: the pass loads the account from the
     * daemon's copy in memory, and saves the file again. */
    if (!runtime_has_account(&daemon->runtime))
        queue_want(&daemon->queue, TASK_FOLLOW);
    if (runtime_is_whole(&daemon->runtime))
        return 0;
    int r = runtime_restore(&daemon->runtime, error);
    if (r == 0 && daemon->runtime.listen_fd != listen_fd) {
        spawn_stop(&daemon->server);
        r = spawn_start(&daemon->server, daemon->runtime.listen_fd, error);
    }
    if (r == 0)
        log_line(LOG_WARNING, "files in %s were deleted; the lock, the pid file and the socket are back",
                 daemon->runtime.directory);
    return r;
}

static void reload(Daemon *daemon)
{
    sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, now_usec());
    daemon->is_to_check_runtime = true;
    if (reload_config(daemon) == 0)
        queue_want(&daemon->queue, TASK_APPLY);
    else if (daemon->readiness.is_ready)
        ready_announce(&daemon->readiness);
}

static int on_signal(sd_event_source *source, const struct signalfd_siginfo *signal, void *userdata)
{
    Daemon *daemon = userdata;

    (void)source;
    switch (signal->ssi_signo) {
    case SIGCHLD:
        /* This signal only has to wake the loop, which then reaps the jobs and the server. */
        break;
    case SIGUSR1:
        /* `hugekeep apply` sends this after it has made a pass in its own process. The daemon has to make one
         * too, since a command can neither add to the daemon's inotify watches nor open an allowance, and the
         * new config may call for both. */
        reload_config(daemon);
        queue_want(&daemon->queue, TASK_FOLLOW);
        break;
    case SIGHUP:
        reload(daemon);
        break;
    default:
        daemon->is_stopping = true;
    }
    return 0;
}

static int handle_signals(Daemon *daemon)
{
    static const int handled[] = { SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGUSR1 };
    sigset_t blocked;
    int r = 0;

    sigemptyset(&blocked);
    FOR_EACH(number, handled, ARRAY_SIZE(handled))
        sigaddset(&blocked, *number);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    signal(SIGPIPE, SIG_IGN);
    FOR_EACH(number, handled, ARRAY_SIZE(handled))
        if (r >= 0)
            r = sd_event_add_signal(daemon->event, NULL, *number, on_signal, daemon);
    return r;
}

static int set_up_loop(Daemon *daemon, Error *error)
{
    int r = sd_event_new(&daemon->event);
    if (r >= 0)
        r = handle_signals(daemon);
    if (r >= 0)
        r = sd_event_set_watchdog(daemon->event, true);
    if (r < 0)
        return error_set(error, r, "cannot set up the event loop: %s", strerror(-r));

    daemon->readiness.since_usec = now_usec();
    daemon->readiness.due_usec = now_usec() + SECONDS(1);
    follow_init(&daemon->follow, daemon->event, &daemon->queue);
    daemon->server = (ServerProcess){
        .event = daemon->event,
        .runtime_directory = daemon->options->places.runtime_directory,
        .on_call = on_call,
        .context = daemon,
    };
    return 0;
}

/* One turn of the daemon's loop. It does all that is due, and then sleeps until it has handled one event, or
 * until the next thing is due. */
static int run_once(Daemon *daemon, Error *error)
{
    end_jobs(daemon);
    spawn_keep_running(&daemon->server);
    ready_extend_start(&daemon->readiness);
    daemon->is_to_check_runtime |= follow_run(&daemon->follow);
    if (TAKE(daemon->is_to_check_runtime, false) && restore_runtime_files(daemon, error) < 0)
        return -EIO;

    uint64_t due_usec = start_jobs(daemon);
    due_usec = MIN(due_usec, jobs_due_usec(&daemon->jobs));
    due_usec = MIN(due_usec, daemon->server.restart_usec);
    due_usec = MIN(due_usec, daemon->readiness.due_usec);
    due_usec = MIN(due_usec, follow_due_usec(&daemon->follow));
    int r = sd_event_run(daemon->event, size_sub(due_usec, now_usec()));
    return r < 0 ? error_set(error, -EIO, "the event loop failed: %s", strerror(-r)) : 0;
}

static void run_last_pass(Daemon *daemon)
{
    LocalKeeper keeper = keeper_of(daemon);
    CLEANUP(report_free) Report report = { 0 };
    Error error;

    if (local_run(&keeper, (Intent){ .occasion = &OCCASION_STOP, .is_daemon = true }, &report, &error) < 0)
        log_line(LOG_ERR, "cannot stop the kernel from making pages on demand: %s", error.text);
}

/* With the daemon gone, no one would close an open allowance, so a last pass does. It runs in a process of
 * its own, like every pass. If none can be forked, it is still better run here than left out. */
static void withdraw_allowance(Daemon *daemon)
{
    pid_t pid = fork();

    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        run_last_pass(daemon);
        _exit(0);
    }
    if (pid > 0)
        waitpid(pid, NULL, 0);
    else
        run_last_pass(daemon);
}

static int run_until_stopped(Daemon *daemon, Error *error)
{
    int r = 0;

    priority_raise();
    queue_want(&daemon->queue, TASK_START);
    while (r == 0 && !daemon->is_stopping)
        r = run_once(daemon, error);
    priority_drop_for_good();
    sd_notify(0, "STOPPING=1");
    jobs_stop(&daemon->jobs, daemon->runtime.directory);
    withdraw_allowance(daemon);
    return r;
}

static int serve(Daemon *daemon, Error *error)
{
    /* The signal handlers are set up before runtime_open() takes the daemon's lock. `hugekeep apply` sends
     * SIGUSR1 to whoever holds that lock, and without a handler that signal would kill the daemon. */
    int r = set_up_loop(daemon, error);
    if (r < 0)
        return r;
    r = runtime_open(daemon->options->places.runtime_directory, &daemon->runtime, error);
    if (r == 0)
        r = spawn_start(&daemon->server, daemon->runtime.listen_fd, error);
    if (r == 0)
        r = run_until_stopped(daemon, error);

    runtime_close(&daemon->runtime);
    spawn_stop(&daemon->server);
    if (r == 0)
        log_line(LOG_INFO, "stopped; the pools stay as they are");
    return r;
}

int daemon_run(const DaemonOptions *options, Error *error)
{
    Daemon daemon = { .options = options, .readiness.pipe_fd = -1 };

    daemon.jobs.limits = JOB_LIMITS;
    log_open(options->daemonize);
    if (kernel_says_off(kernel_real())) {
        log_line(LOG_NOTICE, "hugekeep=off is on the kernel command line; doing nothing");
        sd_notify(0, "READY=1\nSTATUS=Turned off by hugekeep=off on the kernel command line");
        return 0;
    }

    int r = load_first_config(&daemon, error);
    if (r == 0 && options->daemonize)
        r = ready_daemonize(&daemon.readiness, error);
    if (r == 0)
        r = serve(&daemon, error);
    config_free(&daemon.config);
    queue_free(&daemon.queue);
    watches_free(&daemon.follow.watches);
    sd_event_unref(daemon.event);
    return MIN(r, 0);
}
