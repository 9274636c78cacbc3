#include "postgres/size/scratch.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <sys/file.h>

#include "base/file.h"
#include "postgres/find/process.h"

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position)
{
    (void)status, (void)type, (void)position;
    remove(path);
    return 0;
}

static void remove_tree(const char *path)
{
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

/* -EAGAIN if it is in use, another user's, or has just been removed. */
static int lock_own(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &status) < 0 || status.st_uid != geteuid() ||
        !file_exists(path))
        return -EAGAIN;
    return TAKE(fd, -1);
}

static void remove_abandoned(const char *parent)
{
    DIR *listing = opendir(parent);

    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (!text_after(entry->d_name, SCRATCH_PREFIX))
            continue;
        Path path = path_format("%s/%s", parent, entry->d_name);
        AUTO_CLOSE int lock_fd = lock_own(path.text);
        if (lock_fd >= 0)
            remove_tree(path.text);
    }
    if (listing)
        closedir(listing);
}

static int make_in(const char *parent, Scratch *scratch)
{
    remove_abandoned(parent);
    /* Until it is locked, a probe beside this one may take it for abandoned. */
    for (int tries = 0; tries < 10; tries++) {
        if (!PRINT(scratch->path, "%s/" SCRATCH_PREFIX "XXXXXX", parent))
            return -ENAMETOOLONG;
        if (!mkdtemp(scratch->path))
            return -errno;
        scratch->lock_fd = lock_own(scratch->path);
        if (scratch->lock_fd >= 0)
            return 0;
        rmdir(scratch->path);
    }
    return -EAGAIN;
}

int scratch_make(Scratch *scratch, Error *error)
{
    const char *parents[] = { getenv("TMPDIR"), "/tmp", "/dev/shm" };
    int r = -ENOENT;

    FOR_EACH(parent, parents, ARRAY_SIZE(parents))
        if (*parent && **parent == '/' && (r = make_in(*parent, scratch)) == 0)
            return 0;
    scratch->path[0] = '\0';
    return error_set(error, r, "cannot make a scratch directory in $TMPDIR, /tmp or /dev/shm: %s",
                     strerror(-r));
}

void scratch_remove(Scratch *scratch)
{
    if (!scratch->path[0])
        return;
    remove_tree(scratch->path);
    close_descriptor(&scratch->lock_fd);
    scratch->path[0] = '\0';
}
