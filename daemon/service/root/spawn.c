#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/descriptors.h"
#include "base/user.h"
#include "service/event.h"
#include "service/root/root.h"
#include "service/server/server.h"
#include "service/service.h"
#include "service/varlink.h"

static bool option_is(int fd, int option, int wanted)
{
    int value;
    socklen_t bytes = sizeof value;

    return getsockopt(fd, SOL_SOCKET, option, &value, &bytes) == 0 && value == wanted;
}

/* An accepted connection bears its listener's name. One that was made to somewhere else does not. */
static bool have_same_name(int first_fd, int second_fd)
{
    struct sockaddr_un first = { 0 }, second = { 0 };
    socklen_t first_bytes = sizeof first, second_bytes = sizeof second;

    return getsockname(first_fd, (struct sockaddr *)&first, &first_bytes) == 0 &&
           getsockname(second_fd, (struct sockaddr *)&second, &second_bytes) == 0 &&
           first_bytes == second_bytes && memcmp(&first, &second, sizeof first) == 0;
}

/* Any user can give a socket our name, in a mount namespace of their own, and connect it to a service of
 * root's. But a socket belongs to whoever made or accepted it, and the server can only accept. */
static bool belongs_to(int fd, uid_t uid)
{
    struct stat status;

    return fstat(fd, &status) == 0 && status.st_uid == uid;
}

int caller_identify(int connection_fd, int listen_fd, uid_t server_uid, Caller *ret)
{
    struct ucred peer;
    socklen_t peer_bytes = sizeof peer;

    /* The "peer" of a listener, or of a socket pair, is whoever made it, which may well be root. */
    if (!option_is(connection_fd, SO_DOMAIN, AF_UNIX) || !option_is(connection_fd, SO_TYPE, SOCK_STREAM) ||
        !option_is(connection_fd, SO_ACCEPTCONN, 0) || !have_same_name(connection_fd, listen_fd) ||
        !belongs_to(connection_fd, server_uid))
        return -EPERM;

    /* -1 is the peer of a socket that has none; and to setresuid() it would mean "stay root". */
    if (getsockopt(connection_fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_bytes) < 0 || peer.uid == (uid_t)-1 ||
        peer.gid == (gid_t)-1)
        return -EPERM;
    *ret = (Caller){ peer.uid, peer.gid, peer.pid };
    return 0;
}

#define RESTART_AFTER_KILL_USEC SECONDS(1)
#define RESTART_AFTER_FAILURE_USEC SECONDS(10) /* it would most likely fail again */
#define EXIT_NOT_RUN 127                       /* as the dynamic loader has it */

/* A fork would keep root's heap, with its config, and root's addresses, which a fault in the server could
 * give away. /proc/self/exe is this very program, also once an upgrade has replaced its file. It starts as
 * root, since an exec after the change of user would let that user's other processes trace it. */
static _Noreturn void execute_server(const ServerProcess *server, int channel_fd)
{
    CLEANUP(words_free) Words environment = { 0 };
    Path listen_text = path_format("%d", server->listen_fd), channel_text = path_format("%d", channel_fd);
    sigset_t stop;

    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    silence_standard_streams();
    close_all_but((int[]){ server->listen_fd, channel_fd }, 2);
    fcntl(server->listen_fd, F_SETFD, 0);
    fcntl(channel_fd, F_SETFD, 0);
    priority_drop();

    /* Of root's environment, only what the loader may need. */
    words_add(&environment, "LC_ALL=C");
    for (char **variable = environ; *variable; variable++)
        if (text_after(*variable, "LD_"))
            words_add(&environment, *variable);
    execle("/proc/self/exe", "hugekeep", SERVER_ARGUMENT, listen_text.text, channel_text.text,
           server->runtime_directory, tree_root(), NULL, environment.items);
    _exit(EXIT_NOT_RUN);
}

int spawn_server_main(char *const arguments[SERVER_ARGUMENT_COUNT])
{
    int listen_fd = (int)strtol(arguments[0], NULL, 10), channel_fd = (int)strtol(arguments[1], NULL, 10);

    prctl(PR_SET_NAME, "hugekeep"); /* the kernel has named it "exe" */
    tree_set_root(arguments[3]);

    Owner user = owner_nobody();
    if (owner_find("hugekeep", &user) == 0 && user.uid == 0)
        user = owner_nobody();
    int r = owner_become(user);
    return -(r < 0 ? r : server_run(listen_fd, channel_fd, arguments[2], SERVER_OPTIONS));
}

static void close_channel(ServerProcess *server)
{
    if (!server->channel)
        return;
    server->channel = event_source_end(server->channel);
    close_descriptor(&server->channel_fd);
    close_descriptor(&server->replies_fd);
}

/* Its clients learn of it when it hangs up, and another server takes its place. */
static void dismiss(ServerProcess *server)
{
    close_channel(server);
    if (server->pid)
        kill(server->pid, SIGKILL);
}

void spawn_reply(ServerProcess *server, const uint64_t *ids, size_t id_count, const char *text)
{
    if (!server->channel)
        return;
    if (server->replies_fd < 0)
        server->replies_fd = memfd_create("replies", MFD_CLOEXEC);

    int r = server->replies_fd < 0 ? -errno : channel_add_reply(server->replies_fd, ids, id_count, text);
    if (r < 0) {
        log_line(LOG_ERR, "cannot pass a reply on: %s", strerror(-r));
        dismiss(server);
        return;
    }
    /* No call is read until they are out, so a server that takes none cannot make them pile up. */
    sd_event_source_set_io_events(server->channel, EPOLLOUT);
}

void spawn_refuse(ServerProcess *server, uint64_t id, int code, const char *message)
{
    AUTO_FREE char *text = varlink_text(varlink_failure(code, message));

    spawn_reply(server, &id, 1, text);
}

static int send_replies(ServerProcess *server)
{
    int r = channel_send_replies(server->channel_fd, server->replies_fd);
    if (r < 0)
        return r;
    close_descriptor(&server->replies_fd);
    return sd_event_source_set_io_events(server->channel, EPOLLIN);
}

static int take_call(ServerProcess *server)
{
    AUTO_CLOSE int connection_fd = -1;
    Packet packet;
    Caller caller;
    uid_t sender;

    int r = channel_receive_call(server->channel_fd, &packet, &connection_fd, &sender);
    if (r < 0)
        return r;
    r = caller_identify(connection_fd, server->listen_fd, sender, &caller);
    /* Before any job is forked, which would keep the client from seeing a hang-up. */
    close_descriptor(&connection_fd);
    if (r < 0)
        spawn_refuse(server, packet.id, r, "the daemon cannot tell who calls");
    else
        server->on_call(server->context, &packet, caller);
    return 0;
}

static int on_channel(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    ServerProcess *server = userdata;

    (void)source, (void)fd, (void)events;
    int r = server->replies_fd >= 0 ? send_replies(server) : take_call(server);
    if (r >= 0 || r == -EAGAIN)
        return 0;
    if (r != -EPIPE)
        log_line(LOG_ERR, "the channel to the socket's server failed: %s", strerror(-r));
    dismiss(server);
    return 0;
}

static int on_restart_due(sd_event_source *source, uint64_t usec, void *userdata)
{
    ServerProcess *server = userdata;
    Error error;

    if (spawn_start(server, server->listen_fd, &error) == 0)
        return 0;
    log_line(LOG_ERR, "%s", error.text);
    sd_event_source_set_time(source, usec + RESTART_AFTER_FAILURE_USEC);
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

static const char *describe_end(const siginfo_t *end)
{
    if (end->si_code != CLD_EXITED)
        return strsignal(end->si_status);
    if (end->si_status == EXIT_NOT_RUN)
        return "/proc/self/exe could not be run";
    if (end->si_status == EPERM)
        return "it could not drop its privileges, which takes CAP_SETUID and CAP_SETGID";
    if (end->si_status == ENOSYS)
        return "it could not confine itself, which takes seccomp filters";
    return strerror(end->si_status);
}

static int on_server_end(sd_event_source *source, const siginfo_t *end, void *userdata)
{
    ServerProcess *server = userdata;
    uint64_t pause_usec = end->si_code == CLD_EXITED ? RESTART_AFTER_FAILURE_USEC : RESTART_AFTER_KILL_USEC;

    (void)source;
    log_line(LOG_ERR, "the socket's server ended (%s); starting another", describe_end(end));
    server->pid = 0;
    close_channel(server);
    server->restart = event_source_end(server->restart);
    return sd_event_add_time(server->event, &server->restart, CLOCK_MONOTONIC, now_usec() + pause_usec, 0,
                             on_restart_due, server);
}

static void end_process(ServerProcess *server)
{
    close_channel(server);
    server->exit = event_source_end(server->exit);
    if (server->pid && kill(server->pid, SIGKILL) == 0)
        waitpid(server->pid, NULL, 0);
    server->pid = 0;
}

static int start_process(ServerProcess *server)
{
    AUTO_CLOSE int our_fd = -1, its_fd = -1;

    int r = channel_open(&our_fd, &its_fd);
    if (r < 0)
        return r;
    pid_t pid = fork();
    if (pid < 0)
        return -errno;
    if (pid == 0)
        execute_server(server, its_fd);

    server->pid = pid;
    server->exit = event_source_end(server->exit);
    r = sd_event_add_child(server->event, &server->exit, pid, WEXITED, on_server_end, server);
    if (r >= 0)
        r = sd_event_add_io(server->event, &server->channel, our_fd, EPOLLIN, on_channel, server);
    if (r < 0)
        return r;
    server->channel_fd = TAKE(our_fd, -1);
    server->replies_fd = -1;
    return 0;
}

int spawn_start(ServerProcess *server, int listen_fd, Error *error)
{
    server->listen_fd = listen_fd;
    int r = start_process(server);
    if (r == 0)
        return 0;
    end_process(server);
    return error_set(error, r, "cannot start the socket's server: %s", strerror(-r));
}

void spawn_stop(ServerProcess *server)
{
    end_process(server);
    server->restart = event_source_end(server->restart);
}

void spawn_close_in_child(const ServerProcess *server)
{
    if (!server->channel)
        return;
    close(server->channel_fd);
    if (server->replies_fd >= 0)
        close(server->replies_fd);
}
