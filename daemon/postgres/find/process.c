#include "postgres/find/process.h"

#include "base/clock.h"
#include "base/file.h"
#include "child/child.h"
#include "kernel/kernel.h"
#include "postgres/conf/settings.h"
#include "postgres/find/mappings.h"

size_t postmasters_find(Postmaster **ret)
{
    CLEANUP(pids_free) Pids pids = processes_list();
    size_t count = 0;

    *ret = NULL;
    FOR_EACH_IN(pid, pids) {
        ProcessStat process = process_stat(*pid);
        if (!process.is_postgres || process_is_postgres(process.parent))
            continue;
        ProcessStatus status = process_status(*pid);
        if (status.exists)
            *APPEND(*ret, count) = (Postmaster){ .pid = *pid,
                                                 .owner = status.owner,
                                                 .in_container = status.in_container,
                                                 .touches_huge_pages = status.touched_pool_bytes > 0 };
    }
    return count;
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
    uid_t uid = process_status(pid).owner.uid;
    struct stat directory;

    /* Another tree is read as the caller, and nothing of it is run. */
    if (*tree_root() || uid == geteuid())
        return true;
    if (stat(data_directory, &directory) < 0)
        return errno == EACCES;
    return uid == directory.st_uid;
}

/* After a backend's crash the segment is new, and so is every child but the first, which may be the logger.
 */
static uint64_t segment_age_usec(pid_t pid)
{
    CLEANUP(pids_free) Pids children = process_children(pid);
    uint64_t of_server = process_stat(pid).age_usec;
    uint64_t of_child = children.count > 1 ? process_stat(children.items[1]).age_usec : UINT64_MAX;

    return MIN(of_server, of_child);
}

Usage usage_of_process(pid_t pid)
{
    uint64_t wall_usec = clock_usec(CLOCK_REALTIME);
    ProcessStatus status = process_status(pid);
    Usage usage = { .pid = pid,
                    .started_sec = size_sub(wall_usec, segment_age_usec(pid)) / SECONDS(1),
                    .seen_sec = wall_usec / SECONDS(1),
                    .touches_huge_pages = status.touched_pool_bytes > 0,
                    .refuses_thp = status.refuses_thp,
                    .nodes = kernel_process_nodes(kernel_real(), pid) };

    mappings_read(&usage);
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
