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
#include "child/child.h"
#include "kernel/mounts.h"

#define LIFETIME_SECONDS 300 /* of a child that is left to itself, if it can be killed at all */
#define EXIT_WAIT_MSEC 200
#define BUSY_MAX 8

/* A claim is a record lock. Its offset stands for the place, and its length for the time when it was taken.
 */
#define CLAIM_TIME_BITS 36
#define CLAIM_PLACE_BITS 26

/* At the start of the memory that a child shares with its parent. */
typedef struct {
    _Alignas(max_align_t) volatile enum {
        WORKING,
        CLAIMING,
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
    uint64_t started_usec;
} Running;

/* In a child: its own. */
static struct {
    Inheritance inheritance;
    Progress *progress;
    uint64_t patience_usec, deadline_usec;
} self;

int claims_open(const char *runtime_directory)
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

    return (off_t)((hash ^ hash >> 32) % (UINT64_C(1) << CLAIM_PLACE_BITS) << CLAIM_TIME_BITS);
}

void child_claim(const char *place, uid_t uid)
{
    const uint64_t time_mask = (UINT64_C(1) << CLAIM_TIME_BITS) - 1;
    int fd = self.inheritance.claims_fd;

    if (fd < 0 || sizeof(off_t) < sizeof(uint64_t))
        return;
    off_t start = offset_of_place(place, uid);
    self.progress->stage = WORKING;
    fcntl(fd, F_SETLK, &(struct flock){ .l_type = F_UNLCK });
    for (;; usleep(MSEC(1))) {
        uint64_t now = now_usec(), now_msec = now / 1000 & time_mask;
        struct flock lock = { .l_type = F_WRLCK, .l_start = start, .l_len = (off_t)now_msec + 1 };
        if (fcntl(fd, F_SETLK, &lock) == 0)
            break;
        if (fcntl(fd, F_GETLK, &lock) < 0)
            return;

        uint64_t held_msec = now_msec - (uint64_t)(lock.l_len - 1);
        bool is_stuck = lock.l_type != F_UNLCK && (int64_t)held_msec >= (int64_t)(self.patience_usec / 1000);
        if (is_stuck || now >= self.deadline_usec)
            end_child(GAVE_UP);
    }
    self.progress->stage = CLAIMING;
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
    self.patience_usec = child->patience_usec;
    self.deadline_usec = running->started_usec + child->patience_usec;

    /* A session of its own: one kill ends it all, and root's terminal is out of the owner's reach. */
    setsid();
    silence_standard_streams();
    close_all_but((int[]){ alive_fd, inheritance.claims_fd, inheritance.watch_fd }, 3);
    limit_lifetime();
    /* PostgreSQL refuses a max_stack_depth above the limit that it runs under. */
    if (getrlimit(RLIMIT_STACK, &stack) == 0)
        setrlimit(RLIMIT_STACK, &(struct rlimit){ stack.rlim_max, stack.rlim_max });
    /* Another tree's uids are not this system's users, and nothing of it is run. */
    if (chdir("/") < 0 || (!*tree_root() && owner_become(child->owner) < 0))
        _exit(EXIT_FAILURE);
    child->run(running->shared + 1, child->argument);
    end_child(DONE);
}

static int start(Child *child, Inheritance inheritance, Running *ret)
{
    size_t bytes = sizeof(Progress) + child->result_bytes;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    AUTO_CLOSE int read_fd = ends[0], write_fd = ends[1];
    Running running = { child, .started_usec = now_usec() };
    running.shared = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (running.shared == MAP_FAILED)
        return -errno;
    memcpy(running.shared + 1, child->result, child->result_bytes);
    if (geteuid() == 0 && child->owner.uid != 0)
        owner_load_groups(child->owner);

    running.pid = fork();
    if (running.pid == 0)
        run_child(&running, inheritance, write_fd);
    if (running.pid < 0) {
        int r = -errno;
        munmap(running.shared, bytes);
        return r;
    }
    /* The next child may be another owner's, and is not to write this one's result. */
    madvise(running.shared, bytes, MADV_DONTFORK);
    running.alive_fd = TAKE(read_fd, -1);
    *ret = running;
    return 0;
}

static void finish(Running *running, bool has_ended)
{
    Child *child = running->child;
    bool is_left = !has_ended && running->shared->stage == CLAIMING && !child->is_killed_if_late;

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
    munmap(running->shared, sizeof(Progress) + child->result_bytes);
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
