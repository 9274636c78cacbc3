#include "service/root/root.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#include "base/file.h"
#include "keeper/keeper.h"
#include "keeper/lock.h"
#include "service/service.h"
#include "service/varlink.h"

/* The socket's backlog is short, or one user's flood of connections would queue ahead of everyone else's. */
#define BACKLOG 256

static Path pid_path(const Runtime *runtime)
{
    return path_format("%s/hugekeep.pid", runtime->directory);
}

static void remember_socket(Runtime *runtime, const char *path)
{
    free(runtime->socket_path);
    runtime->socket_path = text_copy(path);
    stat(path, &runtime->socket_file);
}

static bool socket_is_in_place(const Runtime *runtime)
{
    struct stat file;

    if (!runtime->socket_path)
        return true;
    return stat(runtime->socket_path, &file) == 0 && file.st_dev == runtime->socket_file.st_dev &&
           file.st_ino == runtime->socket_file.st_ino;
}

static int find_activated_socket(void)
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

/* Whether clients can still connect to this path. The socket's file may have been deleted, or replaced with
 * the socket of another daemon that has died since. Only an attempt to connect tells. */
static bool is_reachable(const struct sockaddr_un *address)
{
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    return connect(fd, (const struct sockaddr *)address, sizeof *address) == 0 ||
           (errno != ENOENT && errno != ECONNREFUSED);
}

static void take_activated_socket(Runtime *runtime)
{
    struct sockaddr_un address = { 0 };
    socklen_t address_bytes = sizeof address - 1; /* one byte less, so that the path always ends with a NUL */
    AUTO_CLOSE int fd = find_activated_socket();

    if (fd < 0)
        return;
    runtime->has_init = true;
    if (getsockname(fd, (struct sockaddr *)&address, &address_bytes) == 0 && address.sun_family == AF_UNIX &&
        address.sun_path[0] == '/') {
        if (!is_reachable(&address)) {
            log_line(LOG_WARNING, "the socket that systemd made is no longer at %s; making another",
                     address.sun_path);
            return;
        }
        remember_socket(runtime, address.sun_path);
    }
    runtime->listen_fd = TAKE(fd, -1);
}

static int make_socket(Runtime *runtime, Error *error)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    Path path = path_format("%s/" SOCKET_NAME, runtime->directory);

    if (!SET(address.sun_path, path.text))
        return error_set(error, -ENAMETOOLONG, "%s is too long for a socket; use a shorter --runtime-dir",
                         path.text);

    /* This process holds the daemon's lock, so a socket at that path is a dead daemon's. The new one is
     * open to all users, since anyone may ask questions. */
    unlink(path.text);
    mode_t mask = umask(0111);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool is_bound = fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof address) == 0;
    umask(mask);
    if (!is_bound || listen(fd, BACKLOG) < 0)
        return error_set(error, -errno, "cannot listen on %s: %s", path.text, strerror(errno));

    close_descriptor(&runtime->listen_fd);
    runtime->listen_fd = TAKE(fd, -1);
    runtime->owns_socket = true;
    remember_socket(runtime, path.text);
    return 0;
}

static int take_locks(Runtime *runtime, Error *error)
{
    int fd = lock_daemon(runtime->directory, error);
    if (fd < 0)
        return fd;

    close_descriptor(&runtime->lock_fd);
    close_descriptor(&runtime->parent_lock_fd);
    runtime->lock_fd = fd;
    runtime->parent_lock_fd = lock_daemon_parent(runtime->directory);
    return 0;
}

static void write_pid_file(const Runtime *runtime)
{
    file_replace(pid_path(runtime).text, MESSAGE("%d\n", getpid()), 0644, false);
}

int runtime_open(const char *directory, Runtime *ret, Error *error)
{
    *ret = (Runtime){ .directory = directory,
                      .lock_fd = -1,
                      .parent_lock_fd = -1,
                      .listen_fd = -1,
                      .account_copy_fd = account_copy_create() };

    int r = take_locks(ret, error);
    if (r < 0)
        return r;
    take_activated_socket(ret);
    if (ret->listen_fd < 0)
        r = make_socket(ret, error);
    if (r == 0)
        write_pid_file(ret);
    return r;
}

bool runtime_is_whole(const Runtime *runtime)
{
    return lock_daemon_is_in_place(runtime->directory, runtime->lock_fd) && socket_is_in_place(runtime) &&
           file_exists(pid_path(runtime).text);
}

int runtime_restore(Runtime *runtime, Error *error)
{
    bool has_lock = lock_daemon_is_in_place(runtime->directory, runtime->lock_fd);
    bool has_socket = socket_is_in_place(runtime);

    /* If the socket is gone, the whole runtime directory may be gone too. A daemon that systemd runs cannot
     * make it again: the unit makes /run read-only for it. So the daemon
     * exits, and systemd makes the directory at the next start. */
    if (runtime->has_init && !has_socket)
        return error_set(error, -ENOENT, "%s was deleted; exiting, so that systemd starts the daemon again",
                         runtime->socket_path);

    int r = has_lock ? 0 : take_locks(runtime, error);
    if (r == 0 && !has_socket)
        r = make_socket(runtime, error);
    if (r < 0)
        return error_set(error, r, "files in %s were deleted, and cannot be put back: %s", runtime->directory,
                         error->text);
    write_pid_file(runtime);
    return 0;
}

bool runtime_has_account(const Runtime *runtime)
{
    struct stat file;

    return stat(PATH("%s/" ACCOUNT_FILE, runtime->directory), &file) == 0 && file.st_size > 0;
}

void runtime_close(Runtime *runtime)
{
    if (runtime->owns_socket && socket_is_in_place(runtime))
        unlink(runtime->socket_path);
    if (lock_daemon_is_in_place(runtime->directory, runtime->lock_fd))
        unlink(pid_path(runtime).text);
    runtime_close_in_job(runtime);
    close_descriptor(&runtime->account_copy_fd);
    free(TAKE(runtime->socket_path, NULL));
}

/* If a job that outlived the daemon still had the socket open, clients would connect to it and never be
 * answered. */
void runtime_close_in_job(Runtime *runtime)
{
    close_descriptor(&runtime->listen_fd);
    close_descriptor(&runtime->parent_lock_fd);
    close_descriptor(&runtime->lock_fd);
}
