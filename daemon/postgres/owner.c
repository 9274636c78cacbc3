#include "postgres/owner.h"

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/file.h"
#include "base/size.h"

#define OVERFLOW_ID 65534

static struct {
    bool valid;
    Owner owner;
    gid_t ids[256];
    int count;
} groups;

/* By name, or if that is NULL by uid. */
static struct passwd *user_entry(const char *name, uid_t uid)
{
    FILE *file = *tree_root() ? fopen(TREE("/etc/passwd"), "re") : NULL;
    if (!file)
        return name ? getpwnam(name) : getpwuid(uid);

    struct passwd *entry;
    while ((entry = fgetpwent(file)) && !(name ? text_equal(entry->pw_name, name) : entry->pw_uid == uid))
        continue;
    fclose(file);
    return entry;
}

int owner_find(const char *user, Owner *ret)
{
    uint64_t id = 0;
    bool is_id = number_parse(user, &id) == 0 && id < UINT32_MAX;
    const struct passwd *entry = user_entry(is_id ? NULL : user, (uid_t)id);

    if (!entry && !is_id)
        return -ESRCH;
    *ret = entry ? (Owner){ entry->pw_uid, entry->pw_gid } : (Owner){ (uid_t)id, (gid_t)id };
    return 0;
}

int group_find(const char *group, gid_t *ret)
{
    uint64_t id = 0;
    bool is_id = number_parse(group, &id) == 0 && id <= INT32_MAX;
    const struct group *entry = is_id ? NULL : getgrnam(group);

    if (!entry && !is_id)
        return -ESRCH;
    *ret = entry ? entry->gr_gid : (gid_t)id;
    return 0;
}

OwnerName owner_name(uid_t uid)
{
    const struct passwd *entry = user_entry(NULL, uid);
    OwnerName name;

    if (entry)
        SET(name.text, entry->pw_name);
    else
        PRINT(name.text, "uid %u", uid);
    return name;
}

Owner owner_nobody(void)
{
    Owner nobody = { OVERFLOW_ID, OVERFLOW_ID };
    owner_find("nobody", &nobody);
    return nobody;
}

/* Looked up in the parent and kept, since one owner's errands come in runs. */
static void load_groups(Owner owner)
{
    if (groups.valid && groups.owner.uid == owner.uid && groups.owner.gid == owner.gid)
        return;

    const struct passwd *entry = getpwuid(owner.uid);
    groups.count = ARRAY_SIZE(groups.ids);
    if (entry)
        getgrouplist(entry->pw_name, owner.gid, groups.ids, &groups.count);
    groups.count = entry ? MIN(groups.count, (int)ARRAY_SIZE(groups.ids)) : 0;
    groups.owner = owner;
    groups.valid = true;
}

int owner_become(Owner owner)
{
    if (geteuid() != 0 || owner.uid == 0)
        return 0;

    load_groups(owner);
    /* Not dumpable, or the owner could trace this process and take what it inherited from root. */
    if (setgroups((size_t)groups.count, groups.ids) < 0 || setresgid(owner.gid, owner.gid, owner.gid) < 0 ||
        setresuid(owner.uid, owner.uid, owner.uid) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return -errno;
    return setuid(0) == 0 ? -EPERM : 0;
}

static _Noreturn void run_child(Owner owner, const Errand *errand, void *report, int alive_fd)
{
    struct rlimit stack;

    /* A session of its own: one kill ends it all, and root's terminal is out of the owner's reach. */
    setsid();
    silence_standard_streams();
    close_all_except(alive_fd, errand->kept_fd ? *errand->kept_fd : -1);
    /* PostgreSQL refuses a max_stack_depth above the limit that it runs under. */
    if (getrlimit(RLIMIT_STACK, &stack) == 0)
        setrlimit(RLIMIT_STACK, &(struct rlimit){ stack.rlim_max, stack.rlim_max });
    /* Another tree's uids are not this system's users, and nothing of it is run. */
    if (chdir("/") < 0 || (!*tree_root() && owner_become(owner) < 0))
        _exit(EXIT_FAILURE);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    errand->run(report, errand->argument);
    _exit(EXIT_SUCCESS);
}

static int await_child(pid_t pid, int alive_fd, uint64_t deadline_usec)
{
    struct pollfd alive = { .fd = alive_fd };
    siginfo_t end = { 0 };

    bool ended = TEMP_FAILURE_RETRY(poll(&alive, 1, msec_until(deadline_usec))) > 0;
    kill(-pid, SIGKILL);
    kill(pid, SIGKILL);
    /* One that is stuck in a dead file system cannot die, and is left behind. */
    if (ended || poll(&alive, 1, 200) > 0)
        TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)pid, &end, WEXITED));
    return !ended ? -ETIME : end.si_code == CLD_EXITED && end.si_status == 0 ? 0 : -ECHILD;
}

int errand_run(Owner owner, const Errand *errand)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    AUTO_CLOSE int read_fd = ends[0], write_fd = ends[1];

    void *shared =
        mmap(NULL, errand->report_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return -errno;
    memcpy(shared, errand->report, errand->report_bytes);
    if (geteuid() == 0 && owner.uid != 0)
        load_groups(owner);

    pid_t pid = fork();
    if (pid == 0)
        run_child(owner, errand, shared, write_fd);
    int r = pid < 0 ? -errno : 0;
    close_descriptor(&write_fd);
    if (r == 0)
        r = await_child(pid, read_fd, now_usec() + errand->timeout_usec);
    memcpy(errand->report, shared, errand->report_bytes);
    munmap(shared, errand->report_bytes);
    return r;
}

/* Root goes only as far as the first directory that is someone else's; from there that user walks on. A link
 * of a user's could lead to anyone's cluster, so the walk ends there, with that user. */
static void walk_path(void *report, const void *argument)
{
    Owner *found = report;
    Path path = path_format("%s", (const char *)argument);
    AUTO_CLOSE int at_fd = open(TREE("/"), O_PATH);
    struct stat status;

    for (char *cursor = path.text, *name; (name = strsep(&cursor, "/"));) {
        if (!*name)
            continue;
        AUTO_CLOSE int fd = openat(at_fd, name, O_PATH | O_NOFOLLOW);
        if (fstat(fd, &status) == 0 && S_ISLNK(status.st_mode) && status.st_uid == 0) {
            close(fd);
            fd = openat(at_fd, name, O_PATH);
        }
        if (fstat(fd, &status) < 0)
            return;
        close(at_fd);
        at_fd = TAKE(fd, -1);
        if (status.st_uid == 0 || status.st_uid == found->uid)
            continue;

        const struct passwd *entry = user_entry(NULL, status.st_uid);
        *found = (Owner){ status.st_uid, entry ? entry->pw_gid : status.st_gid };
        if (getuid() == 0 && !*tree_root() && (seteuid(0) < 0 || seteuid(found->uid) < 0))
            return;
    }
}

Owner owner_of_path(const char *path)
{
    Owner found = { 0 };

    /* In a child all the same, for the time limit. */
    errand_run(found, &(Errand){ walk_path, path, &found, sizeof found, SECONDS(5), NULL });
    return found;
}
