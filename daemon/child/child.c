#include "child/child.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/file.h"
#include "kernel/mounts.h"
#include "kernel/proc.h"

#define LIFETIME_SECONDS 300 /* of a child that is left to itself, if it can be killed at all */
#define EXIT_WAIT_MSEC 200
#define BUSY_MAX 8
#define PLACES (UINT64_C(1) << 30) /* each is one byte of the lock file, which stays empty */

/* At the start of the memory that a child shares with its parent. */
typedef struct {
    _Alignas(max_align_t) volatile enum {
        WORKING,
        HOLDING_LOCK,
        GAVE_UP,
        DONE
    } stage;
} Progress;

/* A child, as its parent sees it. */
typedef struct {
    Child *child;
    pid_t pid;
    int alive_fd; /* hangs up when it ends */
    Progress *shared;
    Owner *reported; /* in a mapping of its own, which the child loses when it gives up root */
    uint64_t started_usec;
} Running;

/* In a child: its own. */
static struct {
    Inheritance inheritance;
    Progress *progress;
    Owner *reported; /* NULL once it has given up root */
    uint64_t patience_usec, deadline_usec;
} self = { .inheritance = { .locks_fd = -1, .watch_fd = -1 } };

int children_open_locks(const char *runtime_directory)
{
    return open(PATH("%s/claims.lock", runtime_directory), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
}

/* With all that it has started, since its parent may be gone. */
static _Noreturn void end_child(int stage)
{
    self.progress->stage = stage;
    kill(-getpid(), SIGKILL);
    _exit(EXIT_FAILURE);
}

/* A file system that is mounted afresh is a new place, whatever still hangs on the old one. */
static off_t offset_of_place(const char *place, uid_t uid)
{
    const uint64_t keys[] = { uid, mounts_device_of(strchrnul(place, '/')) };
    uint64_t hash = hash_text(hash_bytes(HASH_START, keys, sizeof keys), place);

    return (off_t)((hash ^ hash >> 32) % PLACES);
}

/* A holder that has just ended, or is in another PID namespace, has no age. */
static bool is_stuck(pid_t holder)
{
    uint64_t age_usec = process_stat(holder).age_usec;

    return age_usec != UINT64_MAX && age_usec >= self.patience_usec;
}

void child_lock_place(const char *place, uid_t uid)
{
    int fd = self.inheritance.locks_fd;

    if (fd < 0)
        return;
    const struct flock wanted = { .l_type = F_WRLCK, .l_start = offset_of_place(place, uid), .l_len = 1 };
    self.progress->stage = WORKING;
    fcntl(fd, F_SETLK, &(struct flock){ .l_type = F_UNLCK });
    while (fcntl(fd, F_SETLK, &wanted) < 0) {
        struct flock held = wanted;
        if (fcntl(fd, F_GETLK, &held) < 0)
            return;
        if ((held.l_type != F_UNLCK && is_stuck(held.l_pid)) || now_usec() >= self.deadline_usec)
            end_child(GAVE_UP);
        usleep(MSEC(1));
    }
    self.progress->stage = HOLDING_LOCK;
}

bool child_must_postpone(const char *path)
{
    return self.inheritance.is_early_boot && !path_is_at_hand(path);
}

void child_report_owner(Owner owner)
{
    if (!self.reported)
        _exit(EXIT_FAILURE);
    *self.reported = owner;
}

void child_become(Owner owner)
{
    /* From here on the owner may get to run code in this process, which must not be able to name another. */
    if (self.reported && munmap(TAKE(self.reported, NULL), sizeof(Owner)) < 0)
        _exit(EXIT_FAILURE);
    /* Another tree's uids are not this system's users, and nothing of it is run. */
    if (!*tree_root() && owner_become(owner) < 0)
        _exit(EXIT_FAILURE);
}

int child_watch(const char *directory, bool only_once)
{
    uint32_t events =
        IN_CLOSE_WRITE | IN_CREATE | IN_DELETE | IN_MOVE | IN_ONLYDIR | (only_once ? IN_ONESHOT : 0);

    if (self.inheritance.watch_fd < 0)
        return 0;
    return inotify_add_watch(self.inheritance.watch_fd, TREE(directory), events) < 0 ? -errno : 0;
}

static void limit_lifetime(void)
{
    sigset_t ending;

    sigemptyset(&ending);
    sigaddset(&ending, SIGALRM);
    sigaddset(&ending, SIGTERM);
    signal(SIGALRM, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &ending, NULL);
    alarm(LIFETIME_SECONDS);
}

static _Noreturn void run_child(const Running *running, Inheritance inheritance, int alive_fd)
{
    const Child *child = running->child;
    struct rlimit stack;

    self.inheritance = inheritance;
    self.progress = running->shared;
    self.reported = running->reported;
    self.patience_usec = child->patience_usec;
    self.deadline_usec = running->started_usec + child->patience_usec;

    /* A session of its own: one kill ends it all, and root's terminal is out of the owner's reach. */
    setsid();
    silence_standard_streams();
    close_all_but((int[]){ alive_fd, inheritance.locks_fd, inheritance.watch_fd }, 3);
    limit_lifetime();
    /* PostgreSQL refuses a max_stack_depth above the limit that it runs under. */
    if (getrlimit(RLIMIT_STACK, &stack) == 0)
        setrlimit(RLIMIT_STACK, &(struct rlimit){ stack.rlim_max, stack.rlim_max });
    if (chdir("/") < 0)
        _exit(EXIT_FAILURE);
    if (child->owner.uid != 0)
        child_become(child->owner);
    child->run(running->shared + 1, child->argument);
    end_child(DONE);
}

static void *share(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    return memory == MAP_FAILED ? NULL : memory;
}

static void unmap_shared(Running *running)
{
    if (running->shared)
        munmap(running->shared, sizeof(Progress) + running->child->result_bytes);
    if (running->reported)
        munmap(running->reported, sizeof(Owner));
}

static int start(Child *child, Inheritance inheritance, Running *ret)
{
    size_t bytes = sizeof(Progress) + child->result_bytes;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    AUTO_CLOSE int read_fd = ends[0], write_fd = ends[1];
    Running running = { child, .pid = -1, .shared = share(bytes), .reported = share(sizeof(Owner)),
                        .started_usec = now_usec() };
    if (running.shared && running.reported) {
        memcpy(running.shared + 1, child->result, child->result_bytes);
        *running.reported = child->reported_owner;
        if (geteuid() == 0 && child->owner.uid != 0)
            owner_load_groups(child->owner);
        running.pid = fork();
    }
    if (running.pid == 0)
        run_child(&running, inheritance, write_fd);
    if (running.pid < 0) {
        int r = -errno;
        unmap_shared(&running);
        return r;
    }
    /* The next child may be another owner's, and is not to write what this one hands back. */
    madvise(running.shared, bytes, MADV_DONTFORK);
    madvise(running.reported, sizeof(Owner), MADV_DONTFORK);
    running.alive_fd = TAKE(read_fd, -1);
    *ret = running;
    return 0;
}

static void finish(Running *running, bool has_ended)
{
    Child *child = running->child;
    bool is_left = !has_ended && running->shared->stage == HOLDING_LOCK && !child->is_killed_if_late;

    if (!is_left) {
        kill(-running->pid, SIGKILL);
        kill(running->pid, SIGKILL);
        /* One that is stuck in a dead file system cannot die. */
        if (has_ended || poll(&(struct pollfd){ .fd = running->alive_fd }, 1, EXIT_WAIT_MSEC) > 0)
            TEMP_FAILURE_RETRY(waitpid(running->pid, NULL, 0));
    }
    child->error = -ECHILD;
    if (running->shared->stage == DONE)
        child->error = 0;
    else if (!has_ended || running->shared->stage == GAVE_UP)
        child->error = -ETIME;

    memcpy(child->result, running->shared + 1, child->result_bytes);
    child->reported_owner = *running->reported;
    unmap_shared(running);
    close(running->alive_fd);
}

/* One that takes this long is waiting rather than working, so another may have its processor. */
static uint64_t idle_from_usec(const Running *running)
{
    return running->started_usec + running->child->patience_usec / 10;
}

static size_t count_busy(const Running *running, size_t count)
{
    uint64_t now = now_usec();
    size_t busy = 0;

    FOR_EACH(each, running, count)
        busy += idle_from_usec(each) > now;
    return busy;
}

/* Waits until one ends, is late, or stops counting as busy. Returns how many are left. */
static size_t wait_for_any(Running *running, size_t count)
{
    AUTO_FREE struct pollfd *alive = must(calloc(count + 1, sizeof *alive));
    uint64_t now = now_usec(), wake_usec = UINT64_MAX;
    size_t left = 0;

    for (size_t i = 0; i < count; i++) {
        alive[i].fd = running[i].alive_fd;
        wake_usec = MIN(wake_usec, running[i].started_usec + running[i].child->patience_usec);
        if (idle_from_usec(&running[i]) > now)
            wake_usec = MIN(wake_usec, idle_from_usec(&running[i]));
    }
    if (poll(alive, count, msec_until(wake_usec)) < 0 && errno == EINTR)
        return count;

    now = now_usec();
    for (size_t i = 0; i < count; i++)
        if (alive[i].revents || now >= running[i].started_usec + running[i].child->patience_usec)
            finish(&running[i], alive[i].revents);
        else
            running[left++] = running[i];
    return left;
}

void children_run(Child *children, size_t count, Inheritance inheritance)
{
    AUTO_FREE Running *running = must(calloc(count + 1, sizeof *running));
    size_t busy_max = count > 1 ? MIN((size_t)get_nprocs() + 1, BUSY_MAX) : 1, started = 0, active = 0;

    while (started < count || active) {
        for (; started < count && count_busy(running, active) < busy_max; started++) {
            running[active] = (Running){ 0 };
            children[started].error = start(&children[started], inheritance, &running[active]);
            active += running[active].child != NULL;
        }
        if (active)
            active = wait_for_any(running, active);
    }
}
