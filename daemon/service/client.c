#include "service/client.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/file.h"
#include "service/call.h"
#include "service/varlink.h"

static int connect_by(const char *path, uint64_t deadline_usec)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    AUTO_CLOSE int path_fd = -1;

    if (!SET(address.sun_path, path)) {
        path_fd = open(path, O_PATH | O_CLOEXEC);
        if (path_fd < 0)
            return -errno;
        PRINT(address.sun_path, "/proc/self/fd/%d", path_fd);
    }
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;

    /* poll() cannot wait for room in a unix socket's backlog; only a blocking connect() can. Its timer is
     * coarse when it is long, hence the steps. */
    for (int msec; (msec = msec_until(deadline_usec)) > 0;) {
        struct timeval step = { .tv_usec = (suseconds_t)MSEC(MIN(msec, 250)) };
        if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &step, sizeof step) < 0)
            return -errno;
        if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
            return TAKE(fd, -1);
        if (errno != EINTR && errno != EAGAIN)
            return -errno;
    }
    return -ETIMEDOUT;
}

static int wait_for(int fd, short events, uint64_t deadline_usec)
{
    struct pollfd wanted = { .fd = fd, .events = events };

    for (int msec; (msec = msec_until(deadline_usec)) > 0;) {
        int ready = poll(&wanted, 1, msec);
        if (ready > 0)
            return 0;
        if (ready < 0 && errno != EINTR)
            return -errno;
    }
    return -ETIMEDOUT;
}

static int send_by(int fd, const char *message, uint64_t deadline_usec)
{
    int r = 0;

    for (size_t left = strlen(message) + 1; r == 0 && left;) {
        ssize_t sent = send(fd, message, left, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0) {
            r = errno == EAGAIN ? wait_for(fd, POLLOUT, deadline_usec) : -errno;
        } else {
            message += sent;
            left -= (size_t)sent;
        }
    }
    return r;
}

static int exchange(const char *path, const Request *request, uint64_t deadline_usec, Inbox *inbox)
{
    AUTO_CLOSE int fd = connect_by(path, deadline_usec);
    if (fd < 0)
        return fd == -ENOENT || fd == -ENOTDIR ? -ECONNREFUSED : fd;

    AUTO_FREE char *message = call_format(request);
    int r = send_by(fd, message, deadline_usec);
    /* A daemon that turns a caller away says why before it hangs up. */
    if (r < 0 && r != -EPIPE && r != -ECONNRESET)
        return r;

    while (!inbox_peek(inbox)) {
        r = wait_for(fd, POLLIN, deadline_usec);
        if (r == 0)
            r = inbox_receive(inbox, fd, VARLINK_REPLY_BYTES_MAX);
        if (r <= 0 && r != -EAGAIN)
            return r < 0 ? r : -ECONNRESET;
    }
    return 0;
}

int client_call(const char *runtime_directory, const Request *request, uint64_t deadline_usec,
                json_t **ret_parameters, Error *error)
{
    Path path = path_format("%s/" SOCKET_NAME, runtime_directory);
    CLEANUP(inbox_free) Inbox inbox = { 0 };

    int r = exchange(path.text, request, deadline_usec, &inbox);
    if (r < 0)
        return error_set(error, r, "%s: %s", path.text,
                         r == -ECONNREFUSED ? "no daemon listens"
                         : r == -ETIMEDOUT  ? "the daemon did not answer in time"
                         : r == -ECONNRESET ? "the daemon hung up without an answer"
                                            : strerror(-r));

    json_auto_t *reply = json_loads(inbox.bytes, 0, NULL);
    r = varlink_error_code(reply, error);
    if (r < 0)
        return r;
    json_t *parameters = json_object_get(reply, "parameters");
    if (!json_is_object(parameters))
        return error_set(error, -EBADMSG, "%s: the answer is not a Varlink reply", path.text);
    *ret_parameters = json_incref(parameters);
    return 0;
}
