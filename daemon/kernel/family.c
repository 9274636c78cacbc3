#include "kernel/family.h"

#include "base/size.h"

#define LIST_BYTES_MAX MiB(4)

Pids family_children(pid_t postmaster)
{
    AUTO_FREE char *list = NULL;
    Pids children = { 0 };

    if (file_read_up_to(TREE(PATH("/proc/%d/task/%d/children", postmaster, postmaster)), LIST_BYTES_MAX,
                        &list, NULL) < 0)
        return children;
    char *cursor = list;
    for (long pid; (pid = strtol(cursor, &cursor, 10)) > 0;)
        *ADD_TO(children) = (pid_t)pid;
    return children;
}

static void add_process(Family *family, pid_t pid)
{
    AUTO_FREE char *status = NULL;

    if (file_read(TREE(PATH("/proc/%d/status", pid)), &status, NULL) < 0)
        return;
    if (!family->processes++)
        family->owner = (Owner){ (uid_t)field_number(status, "Uid"), (gid_t)field_number(status, "Gid") };
    family->page_table_bytes += KiB(field_number(status, "VmPTE"));
    family->touched_pool_bytes += KiB(field_number(status, "HugetlbPages"));
}

Family family_measure(pid_t postmaster)
{
    CLEANUP(pids_free) Pids children = family_children(postmaster);
    Family family = { 0 };

    /* A server always has some. */
    if (!children.count)
        return family;
    add_process(&family, postmaster);
    FOR_EACH_IN(child, children)
        add_process(&family, *child);
    return family;
}
