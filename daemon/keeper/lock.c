#include "keeper/lock.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/file.h"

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

int lock_writers(const char *runtime_directory, uint64_t deadline_usec, Error *error)
{
    pid_t holder = 0;
    int fd = take(runtime_directory, "lock", deadline_usec, &holder, error);
    if (fd == -EAGAIN)
        return error_set(error, -ETIMEDOUT,
                         "another hugekeep (process %d) still holds %s/lock; try again when it is done",
                         holder, runtime_directory);
    return fd;
}

int lock_daemon(const char *runtime_directory, Error *error)
{
    pid_t holder = 0;
    int fd = take(runtime_directory, "daemon.lock", 0, &holder, error);
    if (fd == -EAGAIN)
        return error_set(error, -EBUSY, "the daemon is running (process %d)", holder);
    return fd;
}

pid_t daemon_pid(const char *runtime_directory)
{
    struct flock lock = { .l_type = F_WRLCK };
    AUTO_CLOSE int fd = open(PATH("%s/daemon.lock", runtime_directory), O_RDONLY | O_CLOEXEC);
    return fd >= 0 && fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? MAX(lock.l_pid, 0) : 0;
}
