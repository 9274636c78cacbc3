#include "postgres/find/process.h"

#include <dirent.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/server_name.h"
#include "child/child.h"
#include "kernel/family.h"
#include "kernel/kernel.h"
#include "postgres/conf/settings.h"
#include "postgres/find/mappings.h"

static Path proc_path(pid_t pid, const char *name)
{
    return path_format("%s/proc/%d/%s", tree_root(), pid, name);
}

static char *read_status(pid_t pid)
{
    char *text = NULL;
    file_read(proc_path(pid, "status").text, &text, NULL);
    return text;
}

/* A numeric field of /proc/PID/stat, counted as proc(5) does, if the process has a server's name. */
static bool read_stat(pid_t pid, bool must_be_postgres, unsigned field, uint64_t *ret)
{
    char line[1024];
    if (file_read_line(proc_path(pid, "stat").text, line, sizeof line) < 0)
        return false;

    const char *name = strchr(line, '('), *cursor = strrchr(line, ')');
    if (!name || !cursor || text_after(cursor, ") Z"))
        return false;
    if (must_be_postgres && !server_name_is(name + 1, ") "))
        return false;
    for (unsigned at = 2; cursor && at < field; at++)
        cursor = strchr(cursor + 1, ' ');
    *ret = cursor ? strtoull(cursor, NULL, 10) : 0;
    return true;
}

enum {
    STAT_PARENT = 4,
    STAT_START_TICKS = 22,
    STAT_CODE_START = 26,
    STAT_CODE_END = 27
};

bool process_is_postgres(pid_t pid)
{
    uint64_t parent;
    return read_stat(pid, true, STAT_PARENT, &parent);
}

static bool process_touches_huge_pages(pid_t pid)
{
    AUTO_FREE char *status = read_status(pid);
    return field_number(status, "HugetlbPages") > 0;
}

bool process_refuses_thp(pid_t pid)
{
    AUTO_FREE char *status = read_status(pid);
    return field_find(status, "THP_enabled") && !field_number(status, "THP_enabled");
}

size_t postmasters_find(Postmaster **ret)
{
    DIR *proc = opendir(TREE("/proc"));
    size_t count = 0;

    *ret = NULL;
    for (struct dirent *entry; proc && (entry = readdir(proc));) {
        uint64_t pid, parent;
        if (number_parse(entry->d_name, &pid) < 0 || !read_stat((pid_t)pid, true, STAT_PARENT, &parent) ||
            process_is_postgres((pid_t)parent))
            continue;
        AUTO_FREE char *status = read_status((pid_t)pid);
        if (!field_find(status, "Uid"))
            continue;

        /* One pid for each PID namespace, from ours down. Mount namespaces tell nothing: units have them. */
        const char *pids = field_find(status, "NSpid");
        *APPEND(*ret, count) = (Postmaster){
            .pid = (pid_t)pid,
            .owner = { (uid_t)field_number(status, "Uid"), (gid_t)field_number(status, "Gid") },
            .in_container = pids && pids[strcspn(pids, "\t\n")] == '\t',
            .touches_huge_pages = field_number(status, "HugetlbPages") > 0,
        };
    }
    if (proc)
        closedir(proc);
    return count;
}

int process_arguments(pid_t pid, Words *ret)
{
    AUTO_FREE char *text = NULL;
    size_t bytes = 0;

    int r = file_read(proc_path(pid, "cmdline").text, &text, &bytes);
    if (r < 0)
        return r;
    for (size_t at = 0; at < bytes; at += strlen(text + at) + 1)
        words_add(ret, text + at);
    return ret->count ? 0 : -ESRCH;
}

int process_data_directory(pid_t pid, char ret[PATH_BYTES])
{
    CLEANUP(words_free) Words arguments = { 0 };
    CLEANUP(settings_free) Settings settings = { 0 };

    if (process_arguments(pid, &arguments) < 0 ||
        settings_read_arguments(&settings, arguments.items + 1, arguments.count - 1, "", NULL) == -ENOEXEC)
        return -ENOEXEC;

    Path link = proc_path(pid, "cwd");
    ssize_t length = readlink(link.text, ret, PATH_BYTES - 1);
    if (length < 0) {
        /* Another user's process shows only its command line. */
        const Setting *given = settings_find(&settings, "-D");
        if (!given || given->value[0] != '/')
            return -EACCES;
        text_set(ret, PATH_BYTES, given->value);
    } else {
        ret[length] = '\0';
    }
    return strstr(ret, "/" SCRATCH_PREFIX) ? -ENOEXEC : 0;
}

int process_confirm_directory(pid_t pid, const char *data_directory)
{
    struct stat seen, named;

    if (*tree_root() || stat(proc_path(pid, "cwd").text, &seen) < 0)
        return 0;
    if (stat(data_directory, &named) < 0 ? errno == EACCES
                                         : seen.st_ino == named.st_ino && seen.st_dev == named.st_dev)
        return 0;
    return seen.st_nlink ? -EXDEV : -ENOEXEC;
}

/* Anyone can start a process that has a stale file's pid and a server's arguments. */
static bool runs_as_owner_of(pid_t pid, const char *data_directory)
{
    AUTO_FREE char *status = read_status(pid);
    struct stat directory;

    /* Another tree is read as the caller, and nothing of it is run. */
    if (*tree_root() || field_number(status, "Uid") == geteuid())
        return true;
    if (stat(data_directory, &directory) < 0)
        return errno == EACCES;
    return field_number(status, "Uid") == directory.st_uid;
}

uint64_t process_age_usec(pid_t pid)
{
    uint64_t ticks;

    if (!read_stat(pid, false, STAT_START_TICKS, &ticks))
        return UINT64_MAX;
    return size_sub(clock_usec(CLOCK_BOOTTIME), ticks * (SECONDS(1) / (uint64_t)sysconf(_SC_CLK_TCK)));
}

/* After a backend's crash the segment is new, and so is every child but the first, which may be the logger.
 */
static uint64_t segment_age_usec(pid_t pid)
{
    CLEANUP(pids_free) Pids children = family_children(pid);
    uint64_t of_server = process_age_usec(pid);
    uint64_t of_child = children.count > 1 ? process_age_usec(children.items[1]) : UINT64_MAX;

    return MIN(of_server, of_child);
}

Usage usage_of_process(pid_t pid)
{
    uint64_t wall_usec = clock_usec(CLOCK_REALTIME);
    Usage usage = { .pid = pid,
                    .started_sec = size_sub(wall_usec, segment_age_usec(pid)) / SECONDS(1),
                    .seen_sec = wall_usec / SECONDS(1),
                    .touches_huge_pages = process_touches_huge_pages(pid),
                    .refuses_thp = process_refuses_thp(pid),
                    .nodes = kernel_process_nodes(kernel_real(), pid) };
    AddressRange code = { 0 };

    read_stat(pid, false, STAT_CODE_START, &code.start);
    read_stat(pid, false, STAT_CODE_END, &code.end);
    mappings_read(&usage, code);
    return usage;
}

Usage usage_of_directory(const char *data_directory, pid_t likely_pid)
{
    char line[32], directory[PATH_BYTES];
    uint64_t pid = 0;

    int r = file_read_line(TREE(PATH("%s/postmaster.pid", data_directory)), line, sizeof line);
    if (r == 0)
        number_parse(line, &pid);
    else if (r == -EACCES)
        pid = (uint64_t)likely_pid;
    if (!pid || pid > INT32_MAX || !runs_as_owner_of((pid_t)pid, data_directory))
        return (Usage){ 0 };

    /* The file outlives a crash and is copied with a backup, so the process has to agree with it. */
    r = process_data_directory((pid_t)pid, directory);
    if (r == -EACCES)
        return process_is_postgres((pid_t)pid) ? usage_of_process((pid_t)pid) : (Usage){ 0 };
    if (r < 0 || !text_equal(directory, data_directory) ||
        process_confirm_directory((pid_t)pid, directory) < 0)
        return (Usage){ 0 };
    return usage_of_process((pid_t)pid);
}

void usage_sanitize(Usage *usage)
{
    sanitize_bool(&usage->visible);
    sanitize_bool(&usage->settled);
    sanitize_bool(&usage->touches_huge_pages);
    sanitize_bool(&usage->is_on_thp);
    sanitize_bool(&usage->refuses_thp);
    usage->pid = MAX(usage->pid, 0);
    usage->huge_bytes = MIN(usage->huge_bytes, SIZE_BYTES_MAX);
    usage->text_huge_bytes = MIN(usage->text_huge_bytes, usage->text_bytes);
}
