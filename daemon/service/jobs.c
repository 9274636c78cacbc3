/* Runs the keeper's work in children, fairly among users. */
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "postgres/json.h"
#include "service/channel.h"
#include "service/daemon.h"
#include "service/log.h"
#include "service/varlink.h"

#define REST_USEC_MAX SECONDS(1)
#define STOP_WAIT_USEC SECONDS(5)

static volatile sig_atomic_t stop_requested;

static void on_stop_signal(int number)
{
    stop_requested = number;
}

static void summarise(const json_t *report, JobResult *result)
{
    unsigned served = 0, wanting = 0;
    Path pools = { "" };
    json_t *item;
    size_t index;

    json_array_foreach(json_object_get(report, "pools"), index, item)
        if (json_count_at(item, "current") || json_true_at(item, "default"))
            pools = path_format("%s%" PRIu64 " pages of %s, ", pools.text, json_count_at(item, "current"),
                                SIZE(json_count_at(item, "page_bytes")));
    json_array_foreach(json_object_get(report, "clusters"), index, item) {
        served += json_true_at(item, "granted");
        wanting += json_true_at(item, "managed");
    }
    PRINT(result->summary, "%s%u of %u clusters served%s", pools.text, served, wanting,
          json_true_at(report, "short") ? "; SHORT, see hugekeep status" : "");
}

static int work(const Keeper *keeper, const Lane *lane, const Request *request, json_t **ret, Error *error)
{
    Aftermath *aftermath = &lane->result->aftermath;

    if (request && request->kind == REQUEST_STATUS)
        return keeper_status(keeper, ret, error);
    if (request && request->kind == REQUEST_ASK)
        return keeper_ask(keeper, request, ret, error);
    if (request && request->kind == REQUEST_RESERVE)
        return keeper_reserve(keeper, request, aftermath, ret, error);

    int r = keeper_apply(keeper, request ? APPLY_ASKED : lane->cause, aftermath, ret, error);
    if (r == 0) {
        summarise(*ret, lane->result);
        return 0;
    }
    log_line(LOG_ERR, "%s", error->text);
    SET(lane->result->summary, "The last apply failed; see the log");
    aftermath->pending = true;
    return r;
}

static void write_reply(int fd, json_t *reply)
{
    AUTO_FREE char *text = must(json_dumps(reply, JSON_COMPACT));
    write_all(fd, text, strlen(text));
    json_decref(reply);
}

static _Noreturn void run_job(Lane *lane, const Request *request)
{
    Daemon *daemon = lane->daemon;
    Keeper keeper = {
        .kernel = kernel_real(),
        .config = &daemon->config,
        .config_error = daemon->config_error.text[0] ? daemon->config_error.text : NULL,
        .places = daemon->options->places,
        .notify = log_notice,
        .stop = &stop_requested,
        .watch_fd = lane->writes && daemon->watch_fd >= 0 ? &daemon->watch_fd : NULL,
        .is_daemon = true,
        .backing_off = daemon->backoff_until_usec > now_usec(),
    };
    json_t *parameters = NULL;
    Error error = { "" };
    sigset_t stop;

    close_descriptor(&daemon->channel_fd);
    close_descriptor(&daemon->listen_fd);
    close_descriptor(&daemon->ready_fd);
    /* What the job forks becomes someone else, and is not to write there. */
    madvise(daemon->writer.result, sizeof(JobResult), MADV_DONTFORK);
    madvise(daemon->reader.result, sizeof(JobResult), MADV_DONTFORK);
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigaction(SIGTERM, &(struct sigaction){ .sa_handler = lane->writes ? on_stop_signal : SIG_DFL }, NULL);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);

    int r = work(&keeper, lane, request, &parameters, &error);
    if (request)
        write_reply(lane->reply_fd, r < 0 ? varlink_failure(r, error.text) : varlink_reply(parameters));
    _exit(EXIT_SUCCESS);
}

static void refuse(const Daemon *daemon, uint64_t id, int code, const char *message)
{
    AUTO_CLOSE int fd = memfd_create("reply", MFD_CLOEXEC);

    write_reply(fd, varlink_failure(code, message));
    channel_send_reply(daemon->channel_fd, id, fd);
}

static bool is_root(uid_t uid)
{
    return uid == 0 || uid == geteuid();
}

static void start_next(Lane *lane);

static void finish(Lane *lane, bool has_replied)
{
    Daemon *daemon = lane->daemon;
    uint64_t now = now_usec();

    FOR_EACH(id, lane->ids, lane->id_count)
        if (has_replied)
            channel_send_reply(daemon->channel_fd, *id, lane->reply_fd);
        else
            refuse(daemon, *id, -EIO, "the keeper could not finish; see its log");
    close_descriptor(&lane->reply_fd);
    lane->child = sd_event_source_disable_unref(lane->child);
    lane->pid = 0;
    /* One user's requests take at most half of a lane's time. */
    if (lane->id_count)
        lane->rest_until_usec =
            is_root(lane->last_uid) ? 0 : now + MIN(now - lane->started_usec, REST_USEC_MAX);
    if (!lane->writes)
        return;

    lane->result->aftermath.pending |= !has_replied || lane->id_count;
    follow_after_job(daemon, &lane->result->aftermath);
    daemon_applied(daemon, lane->result->summary, lane->cause == APPLY_ASKED);
}

static int on_job_end(sd_event_source *source, const siginfo_t *end, void *userdata)
{
    Lane *lane = userdata;
    bool succeeded = end->si_code == CLD_EXITED && end->si_status == 0;

    (void)source;
    if (!succeeded)
        log_line(LOG_ERR, "a job of the keeper's died (%s)", strsignal(end->si_status));
    /* sd-event reaps the child after this call, but not if its source is gone. */
    waitpid(lane->pid, NULL, WNOHANG);
    finish(lane, succeeded);
    start_next(lane);
    return 0;
}

static void start(Lane *lane, const Request *request)
{
    Daemon *daemon = lane->daemon;

    *lane->result = (JobResult){ 0 };
    lane->started_usec = now_usec();
    if (lane->writes && !request)
        daemon->fingerprint = keeper_fingerprint(kernel_real());
    lane->reply_fd = memfd_create("reply", MFD_CLOEXEC);
    lane->pid = lane->reply_fd < 0 ? -1 : fork();
    if (lane->pid == 0)
        run_job(lane, request);

    int r = lane->pid < 0
                ? -errno
                : sd_event_add_child(daemon->event, &lane->child, lane->pid, WEXITED, on_job_end, lane);
    if (r < 0) {
        log_line(LOG_ERR, "cannot start a job: %s", strerror(-r));
        finish(lane, false);
    }
}

static bool is_for(const Lane *lane, const Request *request)
{
    return lane->writes == (request->kind == REQUEST_RESERVE || request->kind == REQUEST_APPLY);
}

/* Users take turns, in the order of their uids; each one's requests keep their order. */
static Request *next_in_turn(const Lane *lane)
{
    Request *next = NULL;

    FOR_EACH(request, lane->daemon->queue, lane->daemon->queued)
        if (is_for(lane, request) &&
            (!next || (uid_t)(request->uid - lane->last_uid - 1) < (uid_t)(next->uid - lane->last_uid - 1)))
            next = request;
    return next;
}

/* Every status that waits gets the one answer. */
static void dequeue(Lane *lane, const Request *chosen)
{
    Daemon *daemon = lane->daemon;
    bool takes_every_status = chosen->kind == REQUEST_STATUS;
    size_t kept = 0;

    FOR_EACH(request, daemon->queue, daemon->queued)
        if (request == chosen || (takes_every_status && request->kind == REQUEST_STATUS))
            lane->ids[lane->id_count++] = request->id;
        else
            daemon->queue[kept++] = *request;
    daemon->queued = kept;
    if (!kept)
        free(TAKE(daemon->queue, NULL));
}

static bool start_wanted(Lane *lane, ApplyCause cause)
{
    if (!lane->writes || !TAKE(lane->daemon->wanted[cause], false))
        return false;
    lane->cause = cause;
    start(lane, NULL);
    return true;
}

static void start_next(Lane *lane)
{
    while (!lane->pid && !lane->daemon->stopping) {
        bool has_just_followed = lane->cause == APPLY_FOLLOW && !lane->id_count;
        const Request *next = next_in_turn(lane);
        bool rests = next && next->uid == lane->last_uid && lane->rest_until_usec > now_usec();

        lane->id_count = 0;
        if (start_wanted(lane, APPLY_STARTUP) || start_wanted(lane, APPLY_ASKED) ||
            ((!next || rests || !has_just_followed) && start_wanted(lane, APPLY_FOLLOW)))
            continue;
        if (rests) {
            sd_event_source_set_time(lane->rest, lane->rest_until_usec);
            sd_event_source_set_enabled(lane->rest, SD_EVENT_ONESHOT);
        }
        if (!next || rests)
            return;

        Request request = *next;
        dequeue(lane, next);
        lane->last_uid = request.uid;
        lane->cause = APPLY_FOLLOW;
        start(lane, &request);
    }
}

static int on_rested(sd_event_source *source, uint64_t usec, void *userdata)
{
    (void)source, (void)usec;
    start_next(userdata);
    return 0;
}

int jobs_init(Daemon *daemon)
{
    Lane *lanes[] = { &daemon->writer, &daemon->reader };

    FOR_EACH(entry, lanes, ARRAY_SIZE(lanes)) {
        Lane *lane = *entry;
        *lane = (Lane){ .daemon = daemon, .writes = lane == &daemon->writer, .reply_fd = -1 };
        lane->result =
            mmap(NULL, sizeof(JobResult), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (lane->result == MAP_FAILED)
            return -errno;
        int r = sd_event_add_time(daemon->event, &lane->rest, CLOCK_MONOTONIC, UINT64_MAX, MSEC(1), on_rested,
                                  lane);
        if (r < 0)
            return r;
    }
    return 0;
}

void jobs_want(Daemon *daemon, ApplyCause cause)
{
    daemon->wanted[cause] = true;
    start_next(&daemon->writer);
}

void jobs_add_request(Daemon *daemon, const Request *request)
{
    if (request->kind == REQUEST_APPLY && !is_root(request->uid)) {
        refuse(daemon, request->id, -EPERM, "only root may apply");
    } else if (daemon->queued == QUEUE_MAX) {
        refuse(daemon, request->id, -EBUSY, "too many requests are waiting; try again");
    } else if (request->kind == REQUEST_APPLY && daemon_reload(daemon) < 0) {
        refuse(daemon, request->id, -EINVAL, daemon->config_error.text);
    } else {
        *APPEND(daemon->queue, daemon->queued) = *request;
        start_next(is_for(&daemon->writer, request) ? &daemon->writer : &daemon->reader);
    }
}

/* Their server is gone, and the next one counts its ids anew. */
void jobs_forget_requests(Daemon *daemon)
{
    daemon->queued = daemon->writer.id_count = daemon->reader.id_count = 0;
}

/* A growth that is cut short gives its pages back, which is worth a short wait. */
void jobs_stop(Daemon *daemon)
{
    Lane *lanes[] = { &daemon->reader, &daemon->writer };
    uint64_t deadline_usec = now_usec() + STOP_WAIT_USEC;

    FOR_EACH(entry, lanes, ARRAY_SIZE(lanes)) {
        Lane *lane = *entry;
        lane->child = sd_event_source_disable_unref(lane->child);
        lane->rest = sd_event_source_disable_unref(lane->rest);
        if (!lane->pid || kill(lane->pid, SIGTERM) < 0)
            continue;
        while (waitpid(lane->pid, NULL, WNOHANG) == 0) {
            if (now_usec() >= deadline_usec && kill(lane->pid, SIGKILL) == 0)
                break;
            usleep(MSEC(10));
        }
    }
}
