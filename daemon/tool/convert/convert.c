#include "tool/convert/convert.h"

#include <sched.h>
#include <signal.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "kernel/kernel.h"
#include "kernel/proc.h"
#include "tool/convert/server.h"

/* A backend that needs a range waits for as long as its move takes. To keep that stall short, a move must not
 * lose the CPU to the backends, and they get it back between two moves. */

#define REST_FACTOR 2
#define REST_USEC_MAX MSEC(500)

static sigset_t stop_signals;
static int own_nice;
static uint64_t hurried_at_usec;

/* For the rest of this process's life, a signal to stop waits for pace_rest(). */
static void pace_begin(void)
{
    own_nice = getpriority(PRIO_PROCESS, 0);
    sigemptyset(&stop_signals);
    sigaddset(&stop_signals, SIGINT);
    sigaddset(&stop_signals, SIGTERM);
    /* A blocked signal is kept even where it is ignored, which would defeat nohup. */
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN)
        sigaddset(&stop_signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &stop_signals, NULL);
}

/* Runs ahead of other processes until pace_rest(). */
static void pace_hurry(void)
{
    /* A nice value counts only within our cgroup, but some cgroups are allowed no real time. */
    if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = 1 }) < 0)
        setpriority(PRIO_PROCESS, 0, PRIO_MIN);
    hurried_at_usec = now_usec();
}

/* For a multiple of the time since pace_hurry(), and `extra_usec`. False if a signal asks us to stop. */
static bool pace_rest(uint64_t extra_usec)
{
    uint64_t rest_usec = (now_usec() - hurried_at_usec) * REST_FACTOR + extra_usec;
    struct timespec rest = { .tv_nsec = (long)MIN(rest_usec, REST_USEC_MAX) * 1000 };

    sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 0 });
    setpriority(PRIO_PROCESS, 0, own_nice);
    return sigtimedwait(&stop_signals, NULL, &rest) < 0;
}

/* Why memory was not moved, and what would work. The kernel's EINVAL has many causes, and names none. */

/* Returns a negative errno. */
static int why_misaligned(const Host *host, Error *error)
{
    return error_set(error, -ENOTSUP,
                     "its shared memory cannot be moved, since it does not start at a multiple of %s. That "
                     "happens when a server starts while " THP_SHMEM_PATH " says never or deny. " POOL_REMEDY,
                     SIZE(host->thp_bytes));
}

/* For a kernel that answered EINVAL to every range. Returns a negative errno. */
static int why_refused(const Host *host, const Server *server, Error *error)
{
    if (process_status(server->pid).refuses_thp)
        return error_set(error, -ENOTSUP,
                         "transparent huge pages are off for its processes (THP_enabled in /proc/%d/status). "
                         "Whatever started it has turned them off with PR_SET_THP_DISABLE. " POOL_REMEDY,
                         server->pid);
    if (text_equal(host->knobs[KNOB_THP_SHMEM].text, "deny"))
        return error_set(error, -ENOTSUP,
                         THP_SHMEM_PATH " says deny; write advise to it, and run this again");
    if (host_may_refuse_collapse(host))
        return error_set(error, -ENOTSUP, "%s says %s; write inherit to it, and run this again",
                         kernel_override_path(KNOB_THP_SHMEM, host->thp_bytes).text,
                         host->overrides[KNOB_THP_SHMEM].text);
    return error_set(error, -ENOTSUP,
                     "the kernel moved none of its memory, and gave no reason. " POOL_REMEDY);
}

/* Returns the reason's id. `failure` is an error of madvise(2), or -ENOSPC for keep_available, -EINTR for a
 * signal, or -ESTALE for a segment that is gone. */
static const char *why_short(int failure, uint64_t keep_available_bytes, Error *ret)
{
    uint64_t available_bytes = 0;

    switch (failure) {
    case -EINTR:
        SET(ret->text, "a signal ended it. Run this again to go on");
        return "interrupted";
    case -ENOSPC:
        kernel_read_available(kernel_real(), &available_bytes);
        PRINT(ret->text,
              "the rest needs more memory on huge pages, which would leave the host less than keep_available "
              "(%s); it has %s available now. Free some memory, or set keep_available well below that under "
              "[pool] in hugekeep.conf, and run this again",
              SIZE(keep_available_bytes), SIZE(available_bytes));
        return "keep-available";
    case -EBUSY:
        SET(ret->text, "the server's memory cgroup has no room for a huge page. Raise its limit (MemoryMax= "
                       "of its unit), and run this again");
        return "cgroup-limit";
    case -ENOMEM:
        SET(ret->text, "the kernel found no free huge page, as memory is fragmented. Write 1 to "
                       "/proc/sys/vm/compact_memory, and run this again");
        return "kernel-short";
    case -EAGAIN:
        SET(ret->text, "some pages were in use at every try. Run this again when the server is less busy");
        return "busy";
    case -ESTALE:
        SET(ret->text,
            "the server gave up its shared memory, as at a stop or after a backend's crash, and what "
            "was moved went with it. Run this again once its buffers have filled");
        return "segment-gone";
    default:
        PRINT(ret->text, "the kernel refused some ranges (%s). " POOL_REMEDY, strerror(-failure));
        return "refused";
    }
}

#define TRIES 20

typedef struct {
    const Server *server;
    Segment segment;
    uint64_t page_bytes, keep_available_bytes;
} Work;

/* Whether moving the range leaves keep_available free. The move fills in the range's untouched pages, so one
 * that is wholly touched gives back as much as it takes. */
static bool leaves_enough(const Work *work, const Range *range)
{
    uint64_t added_bytes = work->page_bytes - range->resident_bytes, available_bytes = 0;

    return !added_bytes || (kernel_read_available(kernel_real(), &available_bytes) == 0 &&
                            available_bytes >= size_add(work->keep_available_bytes, added_bytes));
}

/* With the codes of why_short(). A signal cannot undo a move, so it has a result of its own. */
static int move_range(const Work *work, uint64_t offset, const Range *range, bool *ret_interrupted)
{
    int r = -EAGAIN;

    if (!leaves_enough(work, range))
        return -ENOSPC;
    /* Older kernels report a good move as EINVAL where the postmaster has no page tables nearby. */
    server_map_page(work->server, range->resident_address);

    /* A page that a backend is faulting in cannot move, and memory may be free a moment later. */
    for (int i = 0; i < TRIES && (r == -EAGAIN || r == -ENOMEM || r == -EBUSY) && !*ret_interrupted; i++) {
        pace_hurry();
        r = server_collapse(work->server, work->segment.start + offset, work->page_bytes);
        *ret_interrupted = !pace_rest(MSEC(2 * i));
    }
    return r;
}

/* Whether a failure concerns only its own range, so that the next one is worth a try. */
static bool is_local(int failure)
{
    return failure == 0 || failure == -EAGAIN || failure == -EINVAL || failure == -ENOSPC;
}

/* Returns the last failure. After one that ends the work, the ranges that are left are only counted. */
static int move_ranges(const Work *work, ConvertProgress *progress, Conversion *conversion)
{
    uint64_t whole_bytes = work->segment.bytes - work->segment.bytes % work->page_bytes;
    bool interrupted = false;
    int failure = 0;
    Range range;

    for (uint64_t offset = 0; offset < whole_bytes; offset += work->page_bytes) {
        int r = segment_read_range(&work->segment, offset, work->page_bytes, &range);
        if (r < 0)
            return r;
        if (!range.resident_bytes)
            continue;
        conversion->touched_bytes += work->page_bytes;
        if (interrupted)
            failure = -EINTR;
        if (!is_local(failure))
            continue;

        progress(offset, whole_bytes);
        r = move_range(work, offset, &range, &interrupted);
        if (r < 0) {
            failure = interrupted ? -EINTR : r;
            continue;
        }
        conversion->moved_bytes += work->page_bytes;
        conversion->added_bytes += work->page_bytes - range.resident_bytes;
    }
    /* It may have gone during the last move. */
    return segment_read_range(&work->segment, 0, work->page_bytes, &range) == -ESTALE ? -ESTALE : failure;
}

static int find_segment(const Host *host, Work *work, Error *error)
{
    const Segment *segment = &work->segment;
    Range range;

    int r = segment_find(work->server->pid, &work->segment);
    if (r < 0)
        return error_set(error, r,
                         "cannot read /proc/%d/smaps. Run this as root on the host itself, outside any "
                         "container: it needs CAP_SYS_PTRACE",
                         work->server->pid);
    if (segment->pool_bytes && segment->bytes < work->page_bytes)
        return error_set(error, -EALREADY,
                         "it is on the pool's huge pages already, so there is nothing to move");
    r = segment->bytes < work->page_bytes ? -ESTALE
                                          : segment_read_range(segment, 0, work->page_bytes, &range);
    if (r == -ESTALE)
        return error_set(error, r, "it is starting, stopping or recovering from a crash; run this again");
    if (r < 0)
        return error_set(error, r,
                         "cannot look into /proc/%d/map_files: %s. Run this as root on the host itself, "
                         "outside any container: it needs CAP_SYS_ADMIN",
                         work->server->pid, strerror(-r));
    if (segment->start % work->page_bytes)
        return why_misaligned(host, error);
    return 0;
}

static Count page_table_bytes(const Server *server)
{
    Family family = family_measure(server->pid);
    return count_if(family.processes, family.page_table_bytes);
}

int convert_run(const ClusterReport *cluster, uint64_t keep_available_bytes, ConvertProgress *progress,
                Conversion *ret, Error *error)
{
    CLEANUP(server_close) Server server = SERVER_NONE;
    Host host;

    int r = kernel_read_host(kernel_real(), &host, error);
    if (r < 0)
        return r;
    if (!host.thp_bytes)
        return error_set(error, -ENOTSUP, "this kernel has no transparent huge pages. " POOL_REMEDY);

    Work work = { &server, .page_bytes = host.thp_bytes, .keep_available_bytes = keep_available_bytes };
    r = server_open(cluster, &server, error);
    if (r == 0)
        r = find_segment(&host, &work, error);
    if (r < 0)
        return r;

    *ret = (Conversion){
        .page_bytes = work.page_bytes,
        .segment_bytes = work.segment.pool_bytes + work.segment.bytes,
        .pool_bytes = work.segment.pool_bytes,
        .table_bytes_before = page_table_bytes(&server),
    };
    pace_begin();
    int failure = move_ranges(&work, progress, ret);
    if (failure == -EINVAL && !ret->moved_bytes)
        return why_refused(&host, &server, error);

    /* An exiting postmaster loses its memory first, so the kernel may say ESRCH before the pidfd does. */
    if (failure == -ESRCH || failure == -ESTALE || !server_is_alive(&server)) {
        failure = -ESTALE;
        ret->moved_bytes = ret->added_bytes = 0;
    } else {
        ret->table_bytes_after = page_table_bytes(&server);
    }
    if (failure)
        ret->reason_id = why_short(failure, keep_available_bytes, &ret->reason);
    return 0;
}
