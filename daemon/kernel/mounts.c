#include "kernel/mounts.h"

#include <mntent.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "base/lines.h"

#define MOUNTS_PATH "/proc/self/mounts"

typedef struct {
    size_t length; /* of the deepest mount point above the path */
    bool remote;
} Covering;

static bool is_remote(const struct mntent *mount)
{
    static const char *const types[] = { "nfs",   "cifs",   "smb", "ceph", "glusterfs", "lustre",
                                         "fuse.", "autofs", "afs", "gfs2", "ocfs2" };

    FOR_EACH(type, types, ARRAY_SIZE(types))
        if (text_after(mount->mnt_type, *type))
            return true;
    return false;
}

/* The length of a mount point other than / that the path is below; else 0. */
static size_t covered_length(const char *path, const char *mount_point)
{
    size_t length = strlen(mount_point) - text_ends_with(mount_point, "/");

    return path_is_below(path, mount_point) ? length : 0;
}

/* `table` has the format of /etc/fstab. */
static Covering covering_in(const char *table, const char *path)
{
    Covering deepest = { 0 };
    FILE *file = setmntent(TREE(table), "re");
    if (!file)
        return deepest;

    for (struct mntent *mount; (mount = getmntent(file));) {
        size_t length = covered_length(path, mount->mnt_dir);
        if (length && length >= deepest.length)
            deepest = (Covering){ length, is_remote(mount) };
    }
    endmntent(file);
    return deepest;
}

bool path_is_at_hand(const char *path)
{
    Covering mounted = covering_in(MOUNTS_PATH, path);
    return !mounted.remote && covering_in("/etc/fstab", path).length <= mounted.length;
}

/* The mount that a path is on. */
typedef struct {
    bool is_known;
    size_t length; /* of its mount point; 0 for / */
    dev_t device;
} PathMount;

static PathMount mount_of(const char *path)
{
    LINES(mountinfo, "/proc/self/mountinfo");
    PathMount deepest = { 0 };

    for (Mount mount; lines_next_mount(&mountinfo, &mount);) {
        size_t length = covered_length(path, mount.point);
        unsigned high, low;
        deepest.is_known = true;
        if (length && length >= deepest.length && sscanf(mount.device, "%u:%u", &high, &low) == 2)
            deepest = (PathMount){ true, length, makedev(high, low) };
    }
    return deepest;
}

dev_t mounts_device_of(const char *path)
{
    return mount_of(path).device;
}

uint64_t mounts_identity_of(const char *path)
{
    PathMount mount = mount_of(path);

    return mount.is_known ? (hash_bytes(HASH_START + mount.device, path, mount.length) >> 1) | 1 : 0;
}

uint64_t mounts_fingerprint(void)
{
    AUTO_FREE char *text = NULL;
    return file_read(TREE(MOUNTS_PATH), &text, NULL) < 0 ? 0 : hash_text(HASH_START, text);
}
