/* The socket, and the life of the unprivileged server that owns it. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>

#include "base/descriptors.h"
#include "base/file.h"
#include "service/channel.h"
#include "service/client.h"
#include "service/daemon.h"
#include "service/log.h"
#include "service/server.h"

/* Short, or one user's flood of connections would queue ahead of everyone else's. */
#define BACKLOG 256

static Path socket_path(const Daemon *daemon)
{
    return path_format("%s/" SOCKET_NAME, daemon->options->places.runtime_directory);
}

static int take_activated_socket(void)
{
    char **names = NULL;
    int count = sd_listen_fds_with_names(true, &names), fd = -1;

    for (int i = 0; i < count; i++) {
        if (count == 1 || text_equal(names[i], "varlink"))
            fd = SD_LISTEN_FDS_START + i;
        free(names[i]);
    }
    free(names);
    return fd;
}

int socket_open(Daemon *daemon, Error *error)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    Path path = socket_path(daemon);

    daemon->listen_fd = take_activated_socket();
    if (daemon->listen_fd >= 0)
        return fcntl(daemon->listen_fd, F_SETFL, O_NONBLOCK) < 0
                   ? error_set(error, -errno, "cannot use the activated socket: %s", strerror(errno))
                   : 0;
    if (!SET(address.sun_path, path.text))
        return error_set(error, -ENAMETOOLONG, "%s is too long for a socket; use a shorter --runtime-dir",
                         path.text);

    /* We hold the daemon's lock, so a socket that is there is a dead one's. Anyone may ask. */
    unlink(path.text);
    mode_t mask = umask(0111);
    daemon->listen_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    daemon->owns_socket =
        daemon->listen_fd >= 0 && bind(daemon->listen_fd, (struct sockaddr *)&address, sizeof address) == 0;
    umask(mask);
    if (!daemon->owns_socket || listen(daemon->listen_fd, BACKLOG) < 0)
        return error_set(error, -errno, "cannot listen on %s: %s", path.text, strerror(errno));
    return 0;
}

static _Noreturn void run_server(const Daemon *daemon, int channel_fd)
{
    Owner user = owner_nobody();
    sigset_t stop;

    if (owner_find("hugekeep", &user) == 0 && user.uid == 0)
        user = owner_nobody();
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    silence_standard_streams();
    close_all_except(daemon->listen_fd, channel_fd);
    munmap(daemon->writer.result, sizeof(JobResult));
    munmap(daemon->reader.result, sizeof(JobResult));
    unsetenv("NOTIFY_SOCKET");

    int r = owner_become(user);
    _exit(r < 0 ? -r : -server_run(daemon->listen_fd, channel_fd, daemon->options->places.runtime_directory));
}

static void close_channel(Daemon *daemon)
{
    daemon->channel = sd_event_source_disable_unref(daemon->channel);
    close_descriptor(&daemon->channel_fd);
    jobs_forget_requests(daemon);
}

static int on_request(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    Daemon *daemon = userdata;
    Request request;

    (void)source, (void)events;
    int r = channel_receive_request(fd, &request);
    if (r == 0)
        jobs_add_request(daemon, &request);
    else if (r != -EAGAIN)
        close_channel(daemon);
    return 0;
}

static int on_restart_due(sd_event_source *source, uint64_t usec, void *userdata)
{
    Error error;

    if (server_start(userdata, &error) == 0)
        return 0;
    log_line(LOG_ERR, "%s", error.text);
    sd_event_source_set_time(source, usec + SECONDS(10));
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

static int on_server_end(sd_event_source *source, const siginfo_t *end, void *userdata)
{
    Daemon *daemon = userdata;

    (void)source;
    log_line(LOG_ERR, "the socket's server ended (%s); starting another",
             end->si_code != CLD_EXITED ? strsignal(end->si_status)
             : end->si_status == EPERM
                 ? "it could not drop its privileges, which takes CAP_SETUID and CAP_SETGID"
                 : strerror(end->si_status));
    daemon->server_pid = 0;
    close_channel(daemon);
    daemon->restart = sd_event_source_disable_unref(daemon->restart);
    return sd_event_add_time(daemon->event, &daemon->restart, CLOCK_MONOTONIC,
                             now_usec() + SECONDS(end->si_code == CLD_EXITED ? 10 : 1), 0, on_restart_due,
                             daemon);
}

int server_start(Daemon *daemon, Error *error)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return error_set(error, -errno, "cannot start the socket's server: %s", strerror(errno));
    AUTO_CLOSE int our_fd = ends[0], its_fd = ends[1];
    pid_t pid = fork();
    if (pid == 0)
        run_server(daemon, its_fd);

    daemon->server = sd_event_source_disable_unref(daemon->server);
    int r = pid < 0 ? -errno
                    : sd_event_add_child(daemon->event, &daemon->server, pid, WEXITED, on_server_end, daemon);
    if (r >= 0)
        r = sd_event_add_io(daemon->event, &daemon->channel, our_fd, EPOLLIN, on_request, daemon);
    if (r < 0)
        return error_set(error, r, "cannot start the socket's server: %s", strerror(-r));
    daemon->server_pid = pid;
    daemon->channel_fd = TAKE(our_fd, -1);
    return 0;
}

void server_stop(Daemon *daemon)
{
    if (daemon->owns_socket)
        unlink(socket_path(daemon).text);
    close_channel(daemon);
    daemon->server = sd_event_source_disable_unref(daemon->server);
    if (daemon->server_pid && kill(daemon->server_pid, SIGKILL) == 0)
        waitpid(daemon->server_pid, NULL, 0);
}
