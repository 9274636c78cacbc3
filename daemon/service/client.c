#include "service/service.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>

#include "base/clock.h"
#include "report/fields.h"
#include "service/varlink.h"

#define FIRST_PAUSE_USEC MSEC(20)
#define PAUSE_USEC_MAX MSEC(320)

/* Connects to the daemon's socket, waiting up to `msec` for room in its backlog; -EAGAIN if that stays
 * full. It uses a blocking connect() with a timeout, since poll() cannot wait for room in a unix socket's
 * backlog. */
static int connect_within(ClientCall *call, int msec)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    const struct timeval wait = { .tv_usec = (suseconds_t)MSEC(msec) };
    AUTO_CLOSE int path_fd = -1;

    /* A path that is too long for a socket's address is reached through a descriptor. */
    if (!SET(address.sun_path, call->socket_path)) {
        path_fd = open(call->socket_path, O_PATH | O_CLOEXEC);
        if (path_fd < 0)
            return errno == ENOENT || errno == ENOTDIR ? -ECONNREFUSED : -errno;
        PRINT(address.sun_path, "/proc/self/fd/%d", path_fd);
    }
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | (msec ? 0 : SOCK_NONBLOCK), 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &wait, sizeof wait) < 0)
        return -errno;
    if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0) {
        if (errno == ENOENT || errno == ENOTDIR)
            return -ECONNREFUSED;
        return errno == EINTR ? -EAGAIN : -errno;
    }
    call->fd = TAKE(fd, -1);
    call->is_connected = true;
    return 0;
}

static int connect_by(ClientCall *call, uint64_t deadline_usec)
{
    int r;

    /* The wait is made in short steps, since the kernel's timer for a long connect() is coarse, and would
     * overshoot the deadline. */
    do {
        int msec = msec_until(deadline_usec);
        r = connect_within(call, MIN(msec, 250));
    } while (r == -EAGAIN && msec_until(deadline_usec));
    return r == -EAGAIN ? -ETIMEDOUT : r;
}

static void disconnect(ClientCall *call)
{
    if (TAKE(call->is_connected, false))
        close(call->fd);
    call->sent_bytes = 0;
    inbox_free(&call->inbox);
}

/* Waits for these poll() events until the deadline. It polls once even if the deadline has passed. */
static int wait_for(int fd, short events, uint64_t deadline_usec)
{
    do {
        int ready = poll(&(struct pollfd){ .fd = fd, .events = events }, 1, msec_until(deadline_usec));
        if (ready > 0)
            return 0;
        if (ready < 0 && errno != EINTR)
            return -errno;
    } while (msec_until(deadline_usec));
    return -ETIMEDOUT;
}

static int send_by(ClientCall *call, uint64_t deadline_usec)
{
    size_t bytes = strlen(call->message) + 1;
    int r = call->is_connected ? 0 : connect_by(call, deadline_usec);

    while (r == 0 && call->sent_bytes < bytes) {
        ssize_t sent = send(call->fd, call->message + call->sent_bytes, bytes - call->sent_bytes,
                            MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent >= 0)
            call->sent_bytes += (size_t)sent;
        else if (errno == EAGAIN)
            r = wait_for(call->fd, POLLOUT, deadline_usec);
        else if (errno == EPIPE || errno == ECONNRESET)
            call->sent_bytes = bytes; /* the daemon has hung up, but may have sent a reply that says why */
        else
            r = -errno;
    }
    return r;
}

static int receive_by(ClientCall *call, uint64_t deadline_usec)
{
    while (!inbox_peek(&call->inbox)) {
        int r = wait_for(call->fd, POLLIN, deadline_usec);
        if (r < 0)
            return r;
        r = inbox_receive(&call->inbox, call->fd, VARLINK_REPLY_BYTES_MAX);
        if (r == 0)
            return -ECONNRESET;
        if (r < 0 && r != -EAGAIN)
            return r;
    }
    return 0;
}

static const char *describe_failure(int code)
{
    switch (code) {
    case -ECONNREFUSED:
        return "no daemon listens";
    case -ETIMEDOUT:
        return "the daemon did not answer in time (its log: `journalctl -u hugekeep`)";
    case -ECONNRESET:
        return "the daemon hung up without an answer";
    default:
        return strerror(-code);
    }
}

/* Sends a call and reads its reply, once. If an earlier attempt ran out of time, this goes on from where
 * that one stopped. */
static int exchange(ClientCall *call, uint64_t deadline_usec, json_t **ret_parameters, Error *error)
{
    int r = send_by(call, deadline_usec);
    if (r == 0)
        r = receive_by(call, deadline_usec);
    if (r < 0)
        return error_set(error, r, "%s: %s", call->socket_path, describe_failure(r));

    json_auto_t *reply = json_loads(call->inbox.bytes, 0, NULL);
    r = varlink_error_code(reply, error);
    if (r < 0)
        return r;
    json_t *parameters = json_object_get(reply, "parameters");
    if (!json_is_object(parameters))
        return error_set(error, -EBADMSG, "%s: the answer is not a Varlink reply", call->socket_path);
    *ret_parameters = json_incref(parameters);
    return 0;
}

static ClientCall call_make(const char *runtime_directory, Method method, const Question *question)
{
    return (ClientCall){
        .socket_path = text_format("%s/" SOCKET_NAME, runtime_directory),
        .message = method_format_call(method, question),
        .pause_usec = FIRST_PAUSE_USEC,
    };
}

int client_status(const char *runtime_directory, uint64_t deadline_usec, Report *ret, Error *error)
{
    CLEANUP(client_call_free) ClientCall call = call_make(runtime_directory, METHOD_STATUS, NULL);
    json_auto_t *parameters = NULL;

    int r = exchange(&call, deadline_usec, &parameters, error);
    if (r == 0)
        *ret = report_from_json(parameters, VIEW_STATUS);
    return r;
}

int client_ask_begin(ClientCall *call, const char *runtime_directory, const Request *request, bool reserve)
{
    Question question = { request->size_bytes, request->page_bytes, .nodes = request->nodes };

    SET(question.cluster, request->cluster);
    SET(question.data_directory, request->data_directory);
    *call = call_make(runtime_directory, reserve ? METHOD_RESERVE : METHOD_ASK, &question);

    /* With a deadline of 0, a timeout means that the socket's backlog or buffer is full. So a daemon is
     * there, and client_ask_wait() will send the rest. */
    int r = send_by(call, 0);
    return r == -ETIMEDOUT ? 0 : r;
}

static bool is_worth_another_try(int code)
{
    return code == -ECONNRESET || code == -ECONNREFUSED || code == -EBUSY || code == -EAGAIN;
}

static bool pause_until(uint64_t usec, uint64_t deadline_usec)
{
    for (int msec; (msec = msec_until(MIN(usec, deadline_usec))) > 0;)
        poll(NULL, 0, msec);
    return now_usec() >= usec;
}

int client_ask_wait(ClientCall *call, uint64_t deadline_usec, Answer *ret, Error *error)
{
    while (pause_until(call->next_try_usec, deadline_usec)) {
        json_auto_t *parameters = NULL;
        Error failure = { "" };

        int r = exchange(call, deadline_usec, &parameters, &failure);
        if (r == 0) {
            *ret = answer_from_json(parameters);
            return 0;
        }
        if (!is_worth_another_try(r))
            return error_set(error, r, "%s", failure.text);

        disconnect(call);
        call->last_failure = failure;
        call->next_try_usec = now_usec() + call->pause_usec;
        call->pause_usec = MIN(2 * call->pause_usec, PAUSE_USEC_MAX);
    }
    return error_set(error, -ETIMEDOUT, "the daemon did not answer in time; at the last try: %s",
                     call->last_failure.text);
}

void client_call_free(ClientCall *call)
{
    disconnect(call);
    free(TAKE(call->socket_path, NULL));
    free(TAKE(call->message, NULL));
}
