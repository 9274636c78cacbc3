#include "tool/convert/convert.h"

#include "base/clock.h"
#include "kernel/kernel.h"
#include "kernel/proc.h"
#include "tool/convert/pace.h"
#include "tool/convert/segment.h"
#include "tool/convert/why.h"

#define TRIES 20

typedef struct {
    const Server *server;
    Segment segment;
    uint64_t page_bytes, keep_available_bytes;
} Job;

/* A whole range gives back as much as it takes. */
static bool leaves_enough(const Job *job, const Range *range)
{
    uint64_t added_bytes = job->page_bytes - range->resident_bytes, available_bytes = 0;

    return !added_bytes || (kernel_read_available(kernel_real(), &available_bytes) == 0 &&
                            available_bytes >= size_add(job->keep_available_bytes, added_bytes));
}

/* With the codes of why_short(). A signal cannot undo a move, so it has a result of its own. */
static int move_range(const Job *job, uint64_t offset, const Range *range, bool *ret_interrupted)
{
    int r = -EAGAIN;

    if (!leaves_enough(job, range))
        return -ENOSPC;
    /* Older kernels report a good move as EINVAL where the postmaster has no page tables nearby. */
    server_map_page(job->server, range->resident_address);

    /* A page that a backend is faulting in cannot move, and memory may be free a moment later. */
    for (int i = 0; i < TRIES && (r == -EAGAIN || r == -ENOMEM || r == -EBUSY) && !*ret_interrupted; i++) {
        pace_hurry();
        r = server_collapse(job->server, job->segment.start + offset, job->page_bytes);
        *ret_interrupted = !pace_rest(MSEC(2 * i));
    }
    return r;
}

/* Whether the next range may fare better. */
static bool is_local(int failure)
{
    return failure == 0 || failure == -EAGAIN || failure == -EINVAL || failure == -ENOSPC;
}

/* Returns the last failure. After one that ends the work, the ranges that are left are only counted. */
static int move_ranges(const Job *job, ConvertProgress *progress, Conversion *conversion)
{
    uint64_t whole_bytes = job->segment.bytes - job->segment.bytes % job->page_bytes;
    bool interrupted = false;
    int failure = 0;
    Range range;

    for (uint64_t offset = 0; offset < whole_bytes; offset += job->page_bytes) {
        int r = segment_look(&job->segment, offset, job->page_bytes, &range);
        if (r < 0)
            return r;
        if (!range.resident_bytes)
            continue;
        conversion->touched_bytes += job->page_bytes;
        if (interrupted)
            failure = -EINTR;
        if (!is_local(failure))
            continue;

        progress(offset, whole_bytes);
        r = move_range(job, offset, &range, &interrupted);
        if (r < 0) {
            failure = interrupted ? -EINTR : r;
            continue;
        }
        conversion->moved_bytes += job->page_bytes;
        conversion->added_bytes += job->page_bytes - range.resident_bytes;
    }
    /* It may have gone during the last move. */
    return segment_look(&job->segment, 0, job->page_bytes, &range) == -ESTALE ? -ESTALE : failure;
}

static int find_segment(const Host *host, Job *job, Error *error)
{
    const Segment *segment = &job->segment;
    Range range;

    int r = segment_find(job->server->pid, &job->segment);
    if (r < 0)
        return error_set(error, r, "cannot read /proc/%d/smaps. Run this with CAP_SYS_PTRACE",
                         job->server->pid);
    if (segment->pool_bytes && segment->bytes < job->page_bytes)
        return error_set(error, -EALREADY,
                         "it is on the pool's huge pages already, so there is nothing to move");
    r = segment->bytes < job->page_bytes ? -ESTALE : segment_look(segment, 0, job->page_bytes, &range);
    if (r == -ESTALE)
        return error_set(error, r, "it is starting, stopping or recovering from a crash; run this again");
    if (r < 0)
        return error_set(error, r, "cannot look into /proc/%d/map_files: %s. Run this with CAP_SYS_ADMIN",
                         job->server->pid, strerror(-r));
    if (segment->start % job->page_bytes)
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

    Job job = { &server, .page_bytes = host.thp_bytes, .keep_available_bytes = keep_available_bytes };
    r = server_open(cluster, &server, error);
    if (r == 0)
        r = find_segment(&host, &job, error);
    if (r < 0)
        return r;

    *ret = (Conversion){
        .page_bytes = job.page_bytes,
        .segment_bytes = job.segment.pool_bytes + job.segment.bytes,
        .pool_bytes = job.segment.pool_bytes,
        .table_bytes_before = page_table_bytes(&server),
    };
    pace_begin();
    int failure = move_ranges(&job, progress, ret);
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
