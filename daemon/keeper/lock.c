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
        return error_set(
            error, -ETIMEDOUT,
            "another hugekeep%s is still at work, and holds %s/%s. Run your command again when it is done; "
            "the daemon tries again by itself",
            holder ? MESSAGE(" (process %d)", holder) : "", runtime_directory, name);
    return fd;
}

/* The process that holds a lock on that range of the file, where an all-zero range is the whole file. It
 * is 0 if none does, or if the holder is in a PID namespace that this process cannot see. */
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

/* The daemon's first lock is on a file in its runtime directory. This is its second, by which the daemon is
 * still found when that directory has been deleted. The second lock is a read lock on one byte of the parent
 * directory, chosen by a hash of the runtime directory's name. A read lock needs no right to write there, and
 * no one can keep it from being taken, since a directory cannot be locked for writing. */
typedef struct {
    Path parent;
    struct flock range;
} ParentLock;

static ParentLock parent_lock_of(const char *runtime_directory)
{
    Path path = path_format("%s", runtime_directory);

    for (size_t length = strlen(path.text); length > 1 && path.text[length - 1] == '/'; length--)
        path.text[length - 1] = '\0';
    off_t byte = (off_t)(hash_text(HASH_START, basename(path.text)) % INT32_MAX);
    return (ParentLock){ path_parent(path.text), { .l_type = F_RDLCK, .l_start = byte, .l_len = 1 } };
}

int lock_daemon_parent(const char *runtime_directory)
{
    ParentLock lock = parent_lock_of(runtime_directory);
    AUTO_CLOSE int fd = open(lock.parent.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd >= 0 && fcntl(fd, F_SETLK, &lock.range) == 0 ? TAKE(fd, -1) : -1;
}

/* The file name of a process's program, without the " (deleted)" that the kernel adds once an upgrade has
 * replaced the file. It is "" if this process may not know. */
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

/* The pid of the running daemon, or 0. The daemon keeps a read lock on the parent of its runtime directory,
 * so that it can be found even if that directory is deleted. But any user can take such a lock, and could
 * then pass for a daemon and keep the real one from starting. So the holder counts only if it runs this
 * program, and its real user is root or this process's own. The effective user would prove nothing, since a
 * process keeps its locks when it runs a setuid program. */
static pid_t daemon_by_parent_lock(const char *runtime_directory)
{
    ParentLock lock = parent_lock_of(runtime_directory);
    pid_t pid = holder_of(lock.parent.text, lock.range);
    AUTO_FREE char *status = NULL;

    if (!pid || pid == getpid() || file_read(PATH("/proc/%d/status", pid), &status, NULL) < 0)
        return 0;
    if (!field_find(status, "Uid") || !caller_is_administrator((uid_t)field_number(status, "Uid")))
        return 0;
    Path program = program_name(pid);
    return program.text[0] && text_equal(program.text, program_name(getpid()).text) ? pid : 0;
}

int lock_daemon(const char *runtime_directory, Error *error)
{
    /* A running daemon holds two locks: one on its lock file, and one on the parent of the runtime directory,
     * which survives if someone deletes that directory. The lock on the parent is checked first. Otherwise,
     * after such a deletion, this process would make and lock a new lock file, and the running daemon could
     * not put its own back. */
    pid_t holder = daemon_by_parent_lock(runtime_directory);
    int fd = holder ? -EAGAIN : take(runtime_directory, DAEMON_LOCK, 0, &holder, error);

    if (fd == -EAGAIN)
        return error_set(error, -EBUSY, "the daemon is running already (process %d)", holder);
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

    return pid ? pid : daemon_by_parent_lock(runtime_directory);
}
