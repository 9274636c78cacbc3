#include "keeper/lock.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/user.h"

#define DAEMON_LOCK "daemon.lock"

static int take(const char *directory, const char *name, uint64_t deadline_usec, pid_t *ret_holder,
                Error *error)
{
    struct flock lock = { .l_type = F_WRLCK };
    int r = directory_create(directory, 0755);
    AUTO_CLOSE int fd =
        r < 0 ? -1 : open(PATH("%s/%s", directory, name), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);

    if (fd < 0) {
        r = r < 0 ? r : -errno;
        return error_set(error, r, "cannot open %s/%s: %s%s", directory, name, strerror(-r),
                         r == -EACCES ? "; run this as root" : "");
    }
    while (fcntl(fd, F_SETLK, &lock) < 0) {
        if (errno != EAGAIN && errno != EACCES)
            return error_set(error, -errno, "cannot lock %s/%s: %s", directory, name, strerror(errno));
        if (now_usec() >= deadline_usec || usleep(MSEC(10)) < 0) {
            fcntl(fd, F_GETLK, &lock);
            *ret_holder = lock.l_pid;
            return -EAGAIN;
        }
    }
    return TAKE(fd, -1);
}

int lock_take(const char *runtime_directory, const char *name, uint64_t deadline_usec, Error *error)
{
    pid_t holder = 0;
    int fd = take(runtime_directory, name, deadline_usec, &holder, error);
    if (fd == -EAGAIN)
        return error_set(error, -ETIMEDOUT,
                         "another hugekeep (process %d) still holds %s/%s; try again when it is done", holder,
                         runtime_directory, name);
    return fd;
}

/* Who is in the way of a write lock on that range; 0 for no one, or no one that we can see. */
static pid_t holder_of(const char *path, struct flock range)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    range.l_type = F_WRLCK;
    if (fd < 0 || fcntl(fd, F_GETLK, &range) < 0 || range.l_type == F_UNLCK)
        return 0;
    return MAX(range.l_pid, 0);
}

pid_t lock_writer_pid(const char *runtime_directory)
{
    return holder_of(PATH("%s/" POOLS_LOCK, runtime_directory), (struct flock){ 0 });
}

/* A read lock on one byte of the parent directory, chosen by the runtime directory's name. It needs no right
 * to write there, and no other lock can keep it from being taken. */
typedef struct {
    Path parent;
    struct flock range;
} Mark;

static Mark mark_of(const char *runtime_directory)
{
    Path path = path_format("%s", runtime_directory);

    for (size_t length = strlen(path.text); length > 1 && path.text[length - 1] == '/'; length--)
        path.text[length - 1] = '\0';
    off_t byte = (off_t)(hash_text(HASH_START, basename(path.text)) % INT32_MAX);
    return (Mark){ path_parent(path.text), { .l_type = F_RDLCK, .l_start = byte, .l_len = 1 } };
}

int lock_daemon_parent(const char *runtime_directory)
{
    Mark mark = mark_of(runtime_directory);
    AUTO_CLOSE int fd = open(mark.parent.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd >= 0 && fcntl(fd, F_SETLK, &mark.range) == 0 ? TAKE(fd, -1) : -1;
}

/* The file name of a process's program, also after an upgrade has replaced it; "" if we may not know. */
static Path program_name(pid_t pid)
{
    static const char deleted[] = " (deleted)";
    Path link = { "" };

    if (readlink(PATH("/proc/%d/exe", pid), link.text, sizeof link.text - 1) < 0)
        return link;
    if (text_ends_with(link.text, deleted))
        link.text[strlen(link.text) - strlen(deleted)] = '\0';
    return path_format("%s", basename(link.text));
}

/* Anyone can take a read lock, and even keep it while running a setuid program. So a mark counts only if its
 * holder is root, or our own user, and runs this program. */
static pid_t marked_daemon(const char *runtime_directory)
{
    Mark mark = mark_of(runtime_directory);
    pid_t pid = holder_of(mark.parent.text, mark.range);
    AUTO_FREE char *status = NULL;

    if (!pid || pid == getpid() || file_read(PATH("/proc/%d/status", pid), &status, NULL) < 0)
        return 0;
    /* Any user can lock the directory above, so the holder must be one who could run this daemon. */
    if (!field_find(status, "Uid") || !caller_is_administrator((uid_t)field_number(status, "Uid")))
        return 0;
    Path program = program_name(pid);
    return program.text[0] && text_equal(program.text, program_name(getpid()).text) ? pid : 0;
}

int lock_daemon(const char *runtime_directory, Error *error)
{
    /* The mark first, so as not to take the new lock from under a daemon that is about to put it back. */
    pid_t holder = marked_daemon(runtime_directory);
    int fd = holder ? -EAGAIN : take(runtime_directory, DAEMON_LOCK, 0, &holder, error);

    if (fd == -EAGAIN)
        return error_set(error, -EBUSY, "the daemon is running (process %d)", holder);
    return fd;
}

bool lock_daemon_is_in_place(const char *runtime_directory, int lock_fd)
{
    struct stat held, named;

    return fstat(lock_fd, &held) == 0 && stat(PATH("%s/" DAEMON_LOCK, runtime_directory), &named) == 0 &&
           held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

pid_t daemon_pid(const char *runtime_directory)
{
    pid_t pid = holder_of(PATH("%s/" DAEMON_LOCK, runtime_directory), (struct flock){ 0 });

    return pid ? pid : marked_daemon(runtime_directory);
}
