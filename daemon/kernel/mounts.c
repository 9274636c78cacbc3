#include "kernel/mounts.h"

#include <mntent.h>
#include <sys/sysmacros.h>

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

/* The length of a mount point other than / that the path is below; else 0. */
static size_t covered_length(const char *path, const char *mount_point)
{
    size_t length = strlen(mount_point) - text_ends_with(mount_point, "/");

    return path_is_below(path, mount_point) ? length : 0;
}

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

/* The kernel writes a blank in a mount point as \040. */
static void unescape(char *text)
{
    char *out = text;

    for (const char *in = text; *in; out++) {
        bool is_escape = in[0] == '\\' && strspn(in + 1, "01234567") >= 3;
        *out = is_escape ? (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0')) : *in;
        in += is_escape ? 4 : 1;
    }
    *out = '\0';
}

/* The mount that a path is on. */
typedef struct {
    bool is_known;
    size_t length; /* of its mount point; 0 for / */
    dev_t device;
} Mount;

static Mount mount_of(const char *path)
{
    AUTO_FREE char *text = NULL;
    Mount deepest = { 0 };

    file_read("/proc/self/mountinfo", &text, NULL);
    for (char *cursor = text, *line; (line = strsep(&cursor, "\n"));) {
        AUTO_FREE char *mount_point = NULL;
        unsigned high, low;
        if (sscanf(line, "%*u %*u %u:%u %*s %ms", &high, &low, &mount_point) != 3)
            continue;
        unescape(mount_point);
        size_t length = covered_length(path, mount_point);
        deepest.is_known = true;
        if (length && length >= deepest.length)
            deepest = (Mount){ true, length, makedev(high, low) };
    }
    return deepest;
}

dev_t mounts_device_of(const char *path)
{
    return mount_of(path).device;
}

uint64_t mounts_identity_of(const char *path)
{
    Mount mount = mount_of(path);

    return mount.is_known ? (hash_bytes(HASH_START + mount.device, path, mount.length) >> 1) | 1 : 0;
}

uint64_t mounts_fingerprint(void)
{
    AUTO_FREE char *text = NULL;
    return file_read(TREE(MOUNTS_PATH), &text, NULL) < 0 ? 0 : hash_text(HASH_START, text);
}
