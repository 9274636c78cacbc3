#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/descriptors.h"
#include "base/user.h"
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

/* Whether two sockets have the same local address. An accepted connection has that of its listener, and a
 * connection that was made to some other service has not. */
static bool have_same_name(int first_fd, int second_fd)
{
    struct sockaddr_un first = { 0 }, second = { 0 };
    socklen_t first_bytes = sizeof first, second_bytes = sizeof second;

    return getsockname(first_fd, (struct sockaddr *)&first, &first_bytes) == 0 &&
           getsockname(second_fd, (struct sockaddr *)&second, &second_bytes) == 0 &&
           first_bytes == second_bytes && memcmp(&first, &second, sizeof first) == 0;
}

/* Whether the socket's inode belongs to `uid`, as it does if that user made or accepted the socket. The
 * daemon's unprivileged server can make no sockets, so one that belongs to its user is a connection that it
 * accepted. The socket's address alone proves too little: any user can bind a socket to the daemon's path, in
 * a mount namespace of their own, and connect it to a service of root's. SO_PEERCRED on that socket then
 * names root. */
static bool belongs_to(int fd, uid_t uid)
{
    struct stat status;

    return fstat(fd, &status) == 0 && status.st_uid == uid;
}

int caller_identify(int connection_fd, int listen_fd, uid_t server_uid, Caller *ret)
{
    struct ucred peer;
    socklen_t peer_bytes = sizeof peer;

    /* The descriptor comes from the socket's server, which an attacker may have taken over. So a listening
     * socket and half of a socket pair are refused: for those SO_PEERCRED names whoever made them, and that
     * may well be root. */
    if (!option_is(connection_fd, SO_DOMAIN, AF_UNIX) || !option_is(connection_fd, SO_TYPE, SOCK_STREAM) ||
        !option_is(connection_fd, SO_ACCEPTCONN, 0) || !have_same_name(connection_fd, listen_fd) ||
        !belongs_to(connection_fd, server_uid))
        return -EPERM;

    /* A socket with no peer gives the id -1, which is no user's. */
    if (getsockopt(connection_fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_bytes) < 0 || peer.uid == (uid_t)-1 ||
        peer.gid == (gid_t)-1)
        return -EPERM;
    *ret = (Caller){ peer.uid, peer.gid, peer.pid };
    return 0;
}

#define RESTART_AFTER_KILL_USEC SECONDS(1)
#define RESTART_AFTER_FAILURE_USEC SECONDS(10) /* a server that failed would most likely fail again */
#define EXIT_NOT_RUN 127                       /* when exec fails; the dynamic loader exits with it too */

/* Turns a forked process into the socket's server, by running this program anew. A mere fork would keep
 * root's heap, with the config in it, and root's addresses, which a fault in the server could give away.
 * /proc/self/exe is this very program, also once an upgrade has replaced its file. The user is changed
 * only after the exec, since an exec as that user would let the user's other processes trace the server. */
static _Noreturn void execute_server(const ServerProcess *server, int channel_fd)
{
    CLEANUP(words_free) Words environment = { 0 };
    Message listen_text = message_format("%d", server->listen_fd);
    Message channel_text = message_format("%d", channel_fd);
    sigset_t stop;

    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    silence_standard_streams();
    close_all_but((int[]){ server->listen_fd, channel_fd }, 2);
    fcntl(server->listen_fd, F_SETFD, 0);
    fcntl(channel_fd, F_SETFD, 0);
    priority_drop_for_good();

    /* The server gets nothing of root's environment but what the dynamic loader may need. */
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

    prctl(PR_SET_NAME, "hugekeep"); /* after /proc/self/exe, the process would be named "exe" */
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

/* Kills the socket's server when the root process can no longer talk with it. That closes the clients'
 * connections, by which they learn that their replies will not come. Another server is started once this one
 * has been reaped. */
static void dismiss(ServerProcess *server)
{
    close_channel(server);
    if (server->pid)
        kill(server->pid, SIGKILL);
}

/* Returns the memfd in which replies wait until they can be sent to the socket's server, and creates it if
 * there is none. */
static int open_replies(ServerProcess *server)
{
    if (server->replies_fd < 0)
        server->replies_fd = memfd_create("replies", MFD_CLOEXEC);
    return server->replies_fd < 0 ? -errno : server->replies_fd;
}

/* Arranges for the waiting replies to be sent; `r` is the result of adding the last one. No further call is
 * read until they are out, so a server that takes no replies cannot make them pile up in root. */
static void send_replies_soon(ServerProcess *server, int r)
{
    if (r < 0) {
        log_line(LOG_ERR, "cannot pass a reply on: %s", strerror(-r));
        dismiss(server);
        return;
    }
    sd_event_source_set_io_events(server->channel, EPOLLOUT);
}

static int append_file(int to_fd, int from_fd, off_t offset)
{
    ssize_t copied;

    while ((copied = sendfile(to_fd, from_fd, &offset, MiB(64))) > 0)
        continue;
    return copied < 0 ? -errno : 0;
}

void spawn_pass_replies(ServerProcess *server, int fd, off_t offset)
{
    if (!server->channel)
        return;
    int replies_fd = open_replies(server);
    send_replies_soon(server, replies_fd < 0 ? replies_fd : append_file(replies_fd, fd, offset));
}

void spawn_refuse(ServerProcess *server, uint64_t id, int code, const char *message)
{
    if (!server->channel)
        return;
    AUTO_FREE char *text = varlink_text(varlink_failure(code, message));
    int replies_fd = open_replies(server);
    send_replies_soon(server, replies_fd < 0 ? replies_fd : channel_add_reply(replies_fd, &id, 1, text));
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
    /* The root process closes its copy of the client's connection before it forks any job. A job that
     * inherited the copy would keep the connection open, and the client would not see the socket's server
     * hang up. */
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
    server->restart_usec = NEVER;
    int r = start_process(server);
    if (r == 0)
        return 0;
    spawn_stop(server);
    return error_set(error, r, "cannot start the socket's server: %s", strerror(-r));
}

void spawn_keep_running(ServerProcess *server)
{
    siginfo_t end = { 0 };
    Error error;

    if (server->pid && waitid(P_PID, (id_t)server->pid, &end, WEXITED | WNOHANG) == 0 && end.si_pid) {
        log_line(LOG_ERR,
                 "the daemon's helper process that answers hugekeep.sock ended (%s), and another takes its "
                 "place; PostgreSQL is not affected",
                 describe_end(&end));
        server->pid = 0;
        close_channel(server);
        server->restart_usec =
            now_usec() + (end.si_code == CLD_EXITED ? RESTART_AFTER_FAILURE_USEC : RESTART_AFTER_KILL_USEC);
    }
    if (now_usec() >= server->restart_usec && spawn_start(server, server->listen_fd, &error) < 0) {
        log_line(LOG_ERR, "%s", error.text);
        server->restart_usec = now_usec() + RESTART_AFTER_FAILURE_USEC;
    }
}

void spawn_stop(ServerProcess *server)
{
    close_channel(server);
    if (server->pid && kill(server->pid, SIGKILL) == 0)
        waitpid(server->pid, NULL, 0);
    server->pid = 0;
}

/* The server exits when root's end of the channel closes, as it does when the daemon is killed. So no job
 * may hold that end open. */
void spawn_close_in_job(const ServerProcess *server)
{
    if (!server->channel)
        return;
    close(server->channel_fd);
    if (server->replies_fd >= 0)
        close(server->replies_fd);
}
