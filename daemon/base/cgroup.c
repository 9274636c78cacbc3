/* This also runs inside postgres, so it reads with stdio: file_read() may abort, and needs glibc 2.33. */
#include "base/cgroup.h"

#include "base/file.h"

typedef struct {
    bool v1;
    char path[PATH_BYTES]; /* in the hierarchy */
} Membership;

typedef struct {
    FILE *file;
    char *text;
    size_t capacity;
} Lines;

static char *next_line(Lines *lines)
{
    if (!lines->file || getline(&lines->text, &lines->capacity, lines->file) <= 0)
        return NULL;
    lines->text[strcspn(lines->text, "\n")] = '\0';
    return lines->text;
}

static void lines_close(Lines *lines)
{
    if (lines->file)
        fclose(lines->file);
    free(lines->text);
}

#define LINES(name, path) CLEANUP(lines_close) Lines name = { .file = fopen(path, "re") }

static bool list_has_hugetlb(char *list)
{
    for (char *item; (item = strsep(&list, ","));)
        if (text_equal(item, "hugetlb"))
            return true;
    return false;
}

static bool find_membership(const char *root, pid_t pid, Membership *ret)
{
    Path path = pid ? path_format("%s/proc/%d/cgroup", root, pid) : path_format("%s/proc/self/cgroup", root);
    LINES(lines, path.text);

    *ret = (Membership){ 0 };
    for (char *line; !ret->v1 && (line = next_line(&lines));) {
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        if (!line)
            continue;
        bool unified = !*controllers;
        ret->v1 = list_has_hugetlb(controllers);
        if (ret->v1 || unified)
            SET(ret->path, line);
    }
    /* A cgroup outside our namespace has no directory here. */
    return ret->path[0] == '/' && !text_after(ret->path, "/..");
}

/* The cgroup's directory, and how much of that path is the mount point. */
static bool find_directory(const char *root, const Membership *member, Path *ret, size_t *ret_mount_length)
{
    LINES(lines, PATH("%s/proc/self/mountinfo", root));
    bool found = false;

    for (char *line; (line = next_line(&lines));) {
        char *options = strrchr(line, ' '), *fields[5];
        if (!strstr(line, member->v1 ? " - cgroup " : " - cgroup2 ") ||
            (member->v1 && !list_has_hugetlb(options + 1)))
            continue;
        FOR_EACH(field, fields, ARRAY_SIZE(fields))
            *field = strsep(&line, " ");
        if (!fields[4])
            continue;

        /* A container may have only a branch of the hierarchy mounted. The last mount hides earlier ones. */
        const char *below = text_after(member->path, text_equal(fields[3], "/") ? "" : fields[3]);
        if (!below || (*below && *below != '/'))
            continue;
        *ret = path_format("%s%s%s", root, fields[4], text_equal(below, "/") ? "" : below);
        *ret_mount_length = strlen(root) + strlen(fields[4]);
        found = true;
    }
    return found;
}

static uint64_t read_bytes(const char *path, uint64_t otherwise)
{
    LINES(lines, path);
    const char *text = next_line(&lines);
    uint64_t bytes;

    /* "No limit" is "max", or a number near 2^63, which is out of range. */
    return text && size_parse(PATH("%sB", text), &bytes) == 0 ? bytes : otherwise;
}

CgroupLimit cgroup_limit(const char *root, pid_t pid, uint64_t page_bytes)
{
    CgroupLimit tightest = CGROUP_NO_LIMIT;
    Membership member;
    Path directory;
    size_t mount_length = 0;

    if (!find_membership(root, pid, &member) || !find_directory(root, &member, &directory, &mount_length))
        return tightest;

    const char *max = member.v1 ? "limit_in_bytes" : "max",
               *current = member.v1 ? "usage_in_bytes" : "current";
    SizeText size = size_text(page_bytes);
    if (page_bytes < MiB(1))
        size.text[strcspn(size.text, "k")] = 'K';

    bool sees_all = true;
    for (;; directory = path_parent(directory.text)) {
        /* A directory that is covered or closed to us may hold a limit. */
        sees_all &= file_exists(PATH("%s/cgroup.procs", directory.text));
        Path stem = path_format("%s/hugetlb.%s", directory.text, size.text);
        uint64_t on_touch = read_bytes(PATH("%s.%s", stem.text, max), UINT64_MAX);
        uint64_t on_map = read_bytes(PATH("%s.rsvd.%s", stem.text, max), UINT64_MAX);
        uint64_t limit = MIN(on_touch, on_map);
        if (limit != UINT64_MAX) {
            /* Pages that are mapped and not touched yet will be charged too. */
            uint64_t touched = read_bytes(PATH("%s.%s", stem.text, current), 0);
            uint64_t mapped = read_bytes(PATH("%s.rsvd.%s", stem.text, current), 0);
            uint64_t room = size_sub(limit, MAX(touched, mapped));
            if (room < tightest.room_bytes) {
                tightest =
                    (CgroupLimit){ limit, room, MAX(touched, mapped), .fails_cleanly = on_map <= on_touch };
                PRINT(tightest.file, "%s.%s%s", stem.text + strlen(root), on_map < on_touch ? "rsvd." : "",
                      max);
            }
        }
        if (strlen(directory.text) <= mount_length)
            break;
    }

    /* Only the true root has release_agent (v1), and only it lacks cgroup.type (v2). */
    tightest.sees_root = sees_all && (member.v1 ? file_exists(PATH("%s/release_agent", directory.text))
                                                : !file_exists(PATH("%s/cgroup.type", directory.text)));
    return tightest;
}
