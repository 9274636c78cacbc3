/* Measures each kind of page in turn, in children. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "kernel/kernel.h"
#include "tool/bench/measure.h"

#define CACHE_PATH "/sys/devices/system/cpu/cpu0/cache/index"
#define NEW_PROCESSES 5

/* What one child does. */
typedef struct {
    enum {
        TASK_READS,
        TASK_FILL,
        TASK_FIRST_TOUCH
    } kind;
    size_t set_count, set;
    Shared shared;
} Task;

static _Noreturn void run_child(Column *column, const Task *task)
{
    AUTO_CLOSE int fd = open("/proc/self/oom_score_adj", O_WRONLY);

    /* Should memory run out, the kernel is to take this process and no database. */
    write_all(fd, "1000", 4);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (task->kind == TASK_READS)
        reads_measure(column, task->set_count);
    else if (task->kind == TASK_FILL)
        shared_fill(&task->shared, column);
    else
        shared_touch(&task->shared, task->set, column);
    _exit(EXIT_SUCCESS);
}

/* In a child, so that added pages go back however it ends. `column` is in shared memory. Returns the signal
 * that asks us to stop, or 0. */
static int measure_apart(Column *column, const Task *task, const sigset_t *awaited)
{
    int stop = 0, status = 0;
    pid_t child = fork();

    if (child == 0)
        run_child(column, task);
    if (child < 0)
        error_set(&column->missing, -errno, "cannot fork: %s", strerror(errno));
    while (child > 0 && waitpid(child, &status, WNOHANG) == 0) {
        int number = sigwaitinfo(awaited, NULL);
        if (number > 0 && number != SIGCHLD && number != SIGTSTP && kill(child, SIGKILL) == 0)
            stop = number;
    }
    if (isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
    if (WIFSIGNALED(status))
        error_set(&column->missing, -EIO, "the measurement was ended (%s), as a cgroup's limit does",
                  strsignal(WTERMSIG(status)));
    return stop;
}

/* This process maps the segment and forks the others, as a postmaster does, and never touches it. */
static int measure_first_touch(Column *column, size_t set_count, const sigset_t *awaited)
{
    CLEANUP(shared_unmap) Shared shared = shared_map(column, SET_BYTES(set_count - 1));
    int stop = 0;

    if (column_has_first_touch(column))
        stop = measure_apart(column, &(Task){ TASK_FILL, .shared = shared }, awaited);
    for (size_t i = 0; i < NEW_PROCESSES * set_count && !stop && column_has_first_touch(column); i++)
        stop = measure_apart(column, &(Task){ TASK_FIRST_TOUCH, .set = i % set_count, .shared = shared },
                             awaited);
    return stop;
}

/* No signal may end or suspend this process while it has pages to give back. */
static void run_column(const PageSupply *supply, Column *column, size_t set_count)
{
    static const int signals[] = { SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGTSTP };
    PoolPages pages = { 0 };
    sigset_t awaited, before;
    struct sigaction hangup;
    int stop = 0;

    sigemptyset(&awaited);
    FOR_EACH(number, signals, ARRAY_SIZE(signals))
        sigaddset(&awaited, *number);
    /* A signal that is blocked arrives even where it is ignored, as a hangup is under nohup. */
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler == SIG_IGN)
        sigdelset(&awaited, SIGHUP);
    sigprocmask(SIG_BLOCK, &awaited, &before);

    if (column->kind == PAGES_POOL)
        pages = pages_get(supply, SET_BYTES(set_count - 1), column->page_bytes, &column->missing);
    column->origin = pages.origin;
    if (column_is_measured(column))
        stop = measure_apart(column, &(Task){ TASK_READS, .set_count = set_count }, &awaited);
    if (column_is_measured(column) && !stop)
        stop = measure_first_touch(column, set_count, &awaited);
    pages_give_back(supply, &pages);

    if (stop) {
        signal(stop, SIG_DFL);
        raise(stop);
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
}

static int run_columns(const PageSupply *supply, Results *results, Error *error)
{
    Column *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return error_set(error, -errno, "cannot map memory: %s", strerror(errno));

    FOR_EACH(column, results->columns, results->column_count) {
        *shared = *column;
        run_column(supply, shared, results->set_count);
        *column = *shared;
    }
    munmap(shared, sizeof *shared);
    return 0;
}

static Column thp_column(const Host *host)
{
    Column column = { .kind = PAGES_THP, .name = { "THP" }, .page_bytes = host->thp_bytes };

    if (!column.page_bytes)
        SET(column.missing.text, "this kernel has none");
    else if (text_equal(host->knobs[KNOB_THP].text, "never"))
        SET(column.missing.text, THP_PATH " says never");
    return column;
}

static void list_columns(Results *results, const Host *host)
{
    results->columns[results->column_count++] =
        (Column){ .kind = PAGES_SMALL, .page_bytes = (uint64_t)getpagesize(), .name = { "small" } };
    results->columns[results->column_count++] = thp_column(host);
    FOR_EACH(pool, host->pools, host->pool_count)
        results->columns[results->column_count++] = (Column){ .kind = PAGES_POOL,
                                                              .page_bytes = pool->page_bytes,
                                                              .name = size_text(pool->page_bytes) };
}

/* Not from sysconf(), which on AMD adds up caches that one CPU cannot use. */
static void list_caches(Results *results)
{
    char type[32], size[32];
    uint64_t bytes = 0;

    for (int i = 0; file_read_line(PATH(CACHE_PATH "%d/type", i), type, sizeof type) >= 0; i++)
        if (!text_equal(type, "Instruction") &&
            file_read_line(PATH(CACHE_PATH "%d/size", i), size, sizeof size) >= 0 &&
            size_parse(size, &bytes) == 0)
            *ADD_TO(results->cache_bytes) = bytes;
}

int bench_run(const PageSupply *supply, uint64_t largest_bytes, Results *ret, Error *error)
{
    Host host;

    int r = kernel_read_host(kernel_real(), &host, error);
    if (r < 0)
        return r;

    uint64_t keep_bytes = amount_bytes(supply->keeper.config->policy.keep_available, host.memory_bytes);
    uint64_t room_bytes = size_sub(host.available_bytes, keep_bytes);
    if (room_bytes < SET_BYTES_MIN)
        return error_set(error, -ENOSPC,
                         "the host has %s of memory available, and keep_available holds back %s, so nothing "
                         "can be measured. A whole run needs %s more than that: free memory, or lower "
                         "keep_available under [pool] in hugekeep.conf",
                         SIZE(host.available_bytes), SIZE(keep_bytes), SIZE(largest_bytes));
    if (room_bytes < largest_bytes)
        supply->warn(
            MESSAGE("keep_available leaves %s, so larger working sets are left out", SIZE(room_bytes)));

    *ret = (Results){ .status = supply->status };
    while (ret->set_count < SETS_MAX && SET_BYTES(ret->set_count) <= MIN(largest_bytes, room_bytes))
        ret->set_count++;
    list_columns(ret, &host);
    list_caches(ret);
    return run_columns(supply, ret, error);
}
