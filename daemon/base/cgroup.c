/* This also runs inside postgres, so it reads with stdio: file_read() may abort, and needs glibc 2.33. */
#include "base/cgroup.h"

#include "base/file.h"
#include "base/lines.h"

typedef struct {
    bool v1;
    char path[PATH_BYTES]; /* in the hierarchy */
} Membership;

/* Whether a list with commas between its items has that one. */
static bool list_has(const char *list, const char *wanted)
{
    for (const char *item = list; item; item = strchr(item, ',')) {
        item += *item == ',';
        const char *after = text_after(item, wanted);
        if (after && (!*after || *after == ','))
            return true;
    }
    return false;
}

static bool find_membership(const char *root, pid_t pid, Membership *ret)
{
    Path path = pid ? path_format("%s/proc/%d/cgroup", root, pid) : path_format("%s/proc/self/cgroup", root);
    LINES(lines, path.text);

    *ret = (Membership){ 0 };
    for (char *line; !ret->v1 && (line = lines_next(&lines));) {
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        if (!line)
            continue;
        bool unified = !*controllers;
        ret->v1 = list_has(controllers, "hugetlb");
        if (ret->v1 || unified)
            SET(ret->path, line);
    }
    /* A cgroup outside our namespace has no directory here. */
    return ret->path[0] == '/' && !text_after(ret->path, "/..");
}

typedef struct {
    Path directory;
    size_t mount_length;           /* how much of that is the mount point */
    bool memory_counts_huge_pages; /* as systemd mounts it from 259 on */
} Place;

static bool find_place(const char *root, const Membership *member, Place *ret)
{
    LINES(lines, PATH("%s/proc/self/mountinfo", root));
    bool found = false;

    for (Mount mount; lines_next_mount(&lines, &mount);) {
        if (!text_equal(mount.type, member->v1 ? "cgroup" : "cgroup2") ||
            (member->v1 && !list_has(mount.options, "hugetlb")))
            continue;

        /* A container may have only a branch of the hierarchy mounted. The last mount hides earlier ones. */
        const char *below = text_after(member->path, text_equal(mount.root, "/") ? "" : mount.root);
        if (!below || (*below && *below != '/'))
            continue;
        ret->directory = path_format("%s%s%s", root, mount.point, text_equal(below, "/") ? "" : below);
        ret->mount_length = strlen(root) + strlen(mount.point);
        ret->memory_counts_huge_pages = !member->v1 && list_has(mount.options, "memory_hugetlb_accounting");
        found = true;
    }
    return found;
}

static uint64_t read_bytes(const char *path, uint64_t otherwise)
{
    LINES(lines, path);
    const char *text = lines_next(&lines);
    uint64_t bytes;

    /* "No limit" is "max", or a number near 2^63, which is out of range. */
    return text && size_parse(MESSAGE("%sB", text), &bytes) == 0 ? bytes : otherwise;
}

/* `stem` is the files' path up to the page size. */
static CgroupLimit hugetlb_limit(const char *stem, bool v1)
{
    const char *max = v1 ? "limit_in_bytes" : "max", *current = v1 ? "usage_in_bytes" : "current";
    uint64_t on_touch = read_bytes(PATH("%s.%s", stem, max), UINT64_MAX);
    uint64_t on_map = read_bytes(PATH("%s.rsvd.%s", stem, max), UINT64_MAX);

    if (MIN(on_touch, on_map) == UINT64_MAX)
        return CGROUP_NO_LIMIT;

    /* Pages that are mapped and not touched yet will be charged too. */
    uint64_t touched = read_bytes(PATH("%s.%s", stem, current), 0);
    uint64_t mapped = read_bytes(PATH("%s.rsvd.%s", stem, current), 0);
    CgroupLimit limit = { MIN(on_touch, on_map), .used_bytes = MAX(touched, mapped),
                          .fails_cleanly = on_map <= on_touch };
    limit.room_bytes = size_sub(limit.limit_bytes, limit.used_bytes);
    PRINT(limit.file, "%s.%s%s", stem, on_map < on_touch ? "rsvd." : "", max);
    return limit;
}

/* The page cache gives way, and a segment on small pages is gone by the next start. Private memory and the
 * kernel's stay. */
static CgroupLimit memory_limit(const char *directory, const char *stem)
{
    uint64_t max = read_bytes(PATH("%s/memory.max", directory), UINT64_MAX), touched = 0;

    if (max == UINT64_MAX)
        return CGROUP_NO_LIMIT;

    CgroupLimit limit = { .is_memory = true };
    LINES(lines, PATH("%s/memory.stat", directory));
    for (char *line; (line = lines_next(&lines));) {
        const char *key = strsep(&line, " ");
        uint64_t bytes = 0;
        if (!line || number_parse(line, &bytes) < 0)
            continue;
        if (text_equal(key, "anon") || text_equal(key, "kernel"))
            limit.other_bytes += bytes;
        else if (text_equal(key, "hugetlb"))
            touched = bytes;
    }
    uint64_t mapped = read_bytes(PATH("%s.rsvd.current", stem), 0);
    limit.limit_bytes = size_sub(max, limit.other_bytes);
    limit.used_bytes = MAX(touched, mapped);
    limit.room_bytes = size_sub(limit.limit_bytes, limit.used_bytes);
    PRINT(limit.file, "%s/memory.max", directory);
    return limit;
}

static void keep_tighter(CgroupLimit *tightest, CgroupLimit limit, const char *root)
{
    if (limit.room_bytes >= tightest->room_bytes)
        return;
    *tightest = limit;
    SET(tightest->file, limit.file + strlen(root));
}

CgroupLimits cgroup_limits(const char *root, pid_t pid, uint64_t page_bytes)
{
    CgroupLimits tightest = { CGROUP_NO_LIMIT, CGROUP_NO_LIMIT };
    Membership member;
    Place place = { 0 };

    if (!find_membership(root, pid, &member) || !find_place(root, &member, &place))
        return tightest;

    SizeText size = size_text(page_bytes);
    if (page_bytes < MiB(1))
        size.text[strcspn(size.text, "k")] = 'K';

    Path directory = place.directory;
    bool sees_all = true;
    for (;; directory = path_parent(directory.text)) {
        /* A directory that is covered or closed to us may hold a limit. */
        sees_all &= file_exists(PATH("%s/cgroup.procs", directory.text));
        Path stem = path_format("%s/hugetlb.%s", directory.text, size.text);
        keep_tighter(&tightest.hugetlb, hugetlb_limit(stem.text, member.v1), root);
        if (place.memory_counts_huge_pages)
            keep_tighter(&tightest.memory, memory_limit(directory.text, stem.text), root);
        if (strlen(directory.text) <= place.mount_length)
            break;
    }

    /* Only the true root has release_agent (v1), and only it lacks cgroup.type (v2). */
    tightest.hugetlb.sees_root =
        sees_all && (member.v1 ? file_exists(PATH("%s/release_agent", directory.text))
                               : !file_exists(PATH("%s/cgroup.type", directory.text)));
    return tightest;
}

CgroupLimit cgroup_limit(const char *root, pid_t pid, uint64_t page_bytes)
{
    CgroupLimits limits = cgroup_limits(root, pid, page_bytes);

    return limits.memory.room_bytes < limits.hugetlb.room_bytes ? limits.memory : limits.hugetlb;
}
