#include "kernel/proc.h"

#include <dirent.h>

#include "base/clock.h"
#include "base/server_name.h"
#include "base/size.h"

#define CHILDREN_BYTES_MAX MiB(4)

/* The fields of /proc/PID/stat, counted as proc(5) does. */
enum {
    STAT_NAME = 2,
    STAT_PARENT = 4,
    STAT_START_TICKS = 22,
    STAT_CODE_START = 26,
    STAT_CODE_END = 27
};

Path proc_path(pid_t pid, const char *name)
{
    return tree_link_path(PATH("/proc/%d/%s", pid, name));
}

Pids processes_list(void)
{
    DIR *proc = opendir(TREE("/proc"));
    Pids pids = { 0 };
    uint64_t pid;

    if (!proc)
        return pids;
    for (struct dirent *entry; (entry = readdir(proc));)
        if (number_parse(entry->d_name, &pid) == 0)
            *ADD_TO(pids) = (pid_t)pid;
    closedir(proc);
    return pids;
}

Pids process_children(pid_t pid)
{
    Path path = proc_path(pid, PATH("task/%d/children", pid));
    AUTO_FREE char *list = NULL;
    Pids children = { 0 };

    if (file_read_up_to(path.text, CHILDREN_BYTES_MAX, &list, NULL) < 0)
        return children;
    char *cursor = list;
    for (long child; (child = strtol(cursor, &cursor, 10)) > 0;)
        *ADD_TO(children) = (pid_t)child;
    return children;
}

ProcessStatus process_status(pid_t pid)
{
    AUTO_FREE char *text = NULL;

    file_read(proc_path(pid, "status").text, &text, NULL);
    /* One pid for each PID namespace, from ours down, with tabs between them. */
    const char *pids = field_find(text, "NSpid");
    return (ProcessStatus){
        .exists = field_find(text, "Uid"),
        .parent = (pid_t)field_number(text, "PPid"),
        .owner = { (uid_t)field_number(text, "Uid"), (gid_t)field_number(text, "Gid") },
        .in_container = pids && pids[strcspn(pids, "\t\n")] == '\t',
        .refuses_thp = field_find(text, "THP_enabled") && !field_number(text, "THP_enabled"),
        .page_table_bytes = KiB(field_number(text, "VmPTE")),
        .touched_pool_bytes = KiB(field_number(text, "HugetlbPages")),
    };
}

/* The name may hold blanks and parentheses, so fields are counted from its end. */
static uint64_t stat_field(const char *name_end, unsigned field)
{
    const char *cursor = name_end;

    for (unsigned at = STAT_NAME; cursor && at < field; at++)
        cursor = strchr(cursor + 1, ' ');
    return cursor ? strtoull(cursor, NULL, 10) : 0;
}

ProcessStat process_stat(pid_t pid)
{
    char line[1024];

    file_read_line(proc_path(pid, "stat").text, line, sizeof line);
    const char *name = strchr(line, '('), *name_end = strrchr(line, ')');
    if (!name || !name_end || text_after(name_end, ") Z"))
        return (ProcessStat){ .age_usec = UINT64_MAX };

    uint64_t tick_usec = SECONDS(1) / (uint64_t)sysconf(_SC_CLK_TCK);
    return (ProcessStat){
        .is_postgres = server_name_is(name + 1, ") "),
        .parent = (pid_t)stat_field(name_end, STAT_PARENT),
        .age_usec = size_sub(clock_usec(CLOCK_BOOTTIME), stat_field(name_end, STAT_START_TICKS) * tick_usec),
        .code = { stat_field(name_end, STAT_CODE_START), stat_field(name_end, STAT_CODE_END) },
    };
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

static void add_to_family(Family *family, pid_t pid)
{
    ProcessStatus status = process_status(pid);

    if (!status.exists)
        return;
    if (!family->processes++)
        family->owner = status.owner;
    family->page_table_bytes += status.page_table_bytes;
    family->touched_pool_bytes += status.touched_pool_bytes;
}

Family family_measure(pid_t postmaster)
{
    CLEANUP(pids_free) Pids children = process_children(postmaster);
    Family family = { 0 };

    /* A server always has children, so without any they could not be listed. */
    if (!children.count)
        return family;
    add_to_family(&family, postmaster);
    FOR_EACH_IN(child, children)
        add_to_family(&family, *child);
    return family;
}
