#include "kernel/mounts.h"

#include <mntent.h>

#include "base/file.h"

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

static Covering covering_in(const char *table, const char *path)
{
    Covering deepest = { 0 };
    FILE *file = setmntent(TREE(table), "re");
    if (!file)
        return deepest;

    for (struct mntent *mount; (mount = getmntent(file));) {
        size_t length = strlen(mount->mnt_dir);
        while (length && mount->mnt_dir[length - 1] == '/')
            length--;
        if (length && length >= deepest.length && strncmp(path, mount->mnt_dir, length) == 0 &&
            (path[length] == '/' || !path[length]))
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

uint64_t mounts_fingerprint(void)
{
    AUTO_FREE char *text = NULL;
    return file_read(TREE(MOUNTS_PATH), &text, NULL) < 0 ? 0 : hash_text(HASH_START, text);
}
