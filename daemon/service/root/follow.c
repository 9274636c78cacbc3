#include <fcntl.h>
#include <fnmatch.h>
#include <sys/inotify.h>
#include <sys/resource.h>

#include "base/file.h"
#include "init/init.h"
#include "kernel/kernel.h"
#include "kernel/mounts.h"
#include "postgres/find/process.h"
#include "service/root/root.h"
#include "service/service.h"

#define TICK_USEC SECONDS(20)
#define SETTLE_USEC SECONDS(1) /* for an editor to finish, or a server to map its segment */
#define POLL_USEC SECONDS(1)
#define BACKOFF_USEC SECONDS(120)
#define BACKOFF_DOUBLINGS_MAX 5
#define REPAIRS_BEFORE_BACKOFF 5
#define REPAIRS_FORGOTTEN_USEC SECONDS(600)

/* A hash of what a plan depends on and inotify may not report: the mounts, the running PostgreSQL servers,
 * the pools, the knobs, and the number of active units of Patroni, a tool that starts such servers. The tick
 * asks for a look when the hash has changed. The hash costs a scan of /proc, which is far less than a
 * look. */
uint64_t follow_fingerprint(void)
{
    AUTO_FREE Postmaster *postmasters = NULL;
    size_t count = postmasters_find(&postmasters);
    uint64_t hash = mounts_fingerprint() + units_count_active_patroni();
    Host host;

    FOR_EACH(postmaster, postmasters, count)
        hash = hash_bytes(hash, &postmaster->pid, sizeof postmaster->pid);
    if (kernel_read_host(kernel_real(), &host, NULL) < 0)
        return hash;
    FOR_EACH(pool, host.pools, host.pool_count) {
        const uint64_t counts[] = { pool_persistent(pool), pool_in_use(pool), pool->overcommit };
        hash = hash_bytes(hash, counts, sizeof counts);
    }
    FOR_EACH(knob, host.knobs, KNOB_COUNT)
        hash = hash_text(hash, knob->text);
    return hash;
}

/* Whether the mounts, the running PostgreSQL servers, the pools or the knobs have changed since the last look
 * at all clusters. Finding out takes a scan of /proc, which is slow on a host with thousands of processes. At
 * the raised priority of the daemon's loop, that scan would take CPU time from the database, so the priority
 * is dropped for it. */
static bool fingerprint_has_changed(const Follow *follow)
{
    int priority = getpriority(PRIO_PROCESS, 0);

    priority_drop();
    uint64_t fingerprint = follow_fingerprint();
    setpriority(PRIO_PROCESS, 0, priority);
    return fingerprint != follow->fingerprint;
}

/* Compares the pools' counters with the last reading. A pool that has become smaller gets an urgent pass,
 * which opens an allowance for the lost pages; if hugekeep itself shrank the pool, that pass finds nothing to
 * do. If more pages are in use while an allowance is open, the kernel may have made them on demand, and would
 * free them when their PostgreSQL server stops. So a look follows, whose pass makes them a permanent part of
 * the pool. */
static void read_pools(Follow *follow)
{
    FOR_EACH(pool, follow->host.pools, follow->host.pool_count) {
        uint64_t size = pool_persistent(pool), in_use = pool_in_use(pool);
        if (kernel_read_pool(kernel_real(), pool) < 0)
            continue;
        if (pool_persistent(pool) < size)
            queue_want(follow->queue, TASK_LOWERED);
        if (pool_in_use(pool) > in_use && follow->has_allowance)
            queue_want(follow->queue, TASK_FOLLOW);
    }
}

static int on_pool_written(sd_event_source *source, const struct inotify_event *event, void *userdata)
{
    (void)source, (void)event;
    read_pools(userdata);
    return 0;
}

/* Watches a file in /proc or /sys that sets a pool's size. The file is kept open for good: otherwise the
 * kernel may drop it from its cache, and the next writer then opens another inode than the one that is
 * watched. Where this fails, polling and the tick still see the pool. */
static void watch_pool_file(Follow *follow, sd_event *event, const char *path)
{
    if (open(TREE(path), O_PATH | O_CLOEXEC) >= 0)
        sd_event_add_inotify(event, NULL, TREE(path), IN_MODIFY, on_pool_written, follow);
}

/* Asks for a pass at once when a Patroni unit starts or stops, which shows as a link that systemd makes or
 * removes. A unit that has just started may be about to create its cluster, by initdb or by cloning another,
 * and then start PostgreSQL's server. The allowance for that server has to be open by then, and the next tick
 * may be too late. */
static int on_unit_started_or_stopped(sd_event_source *source, const struct inotify_event *event,
                                      void *userdata)
{
    Follow *follow = userdata;

    (void)source;
    if (event->len && fnmatch(ACTIVE_PATRONI_PATTERN, event->name, 0) == 0)
        queue_want(follow->queue, TASK_FOLLOW);
    return 0;
}

void follow_init(Follow *follow, sd_event *event, Queue *queue)
{
    *follow = (Follow){ .queue = queue,
                        .watches = { .event = event },
                        .tick_usec = now_usec() + TICK_USEC,
                        .poll_usec = NEVER,
                        .settle_usec = NEVER,
                        .return_usec = NEVER };

    kernel_read_host(kernel_real(), &follow->host, NULL);
    watch_pool_file(follow, event, NR_HUGEPAGES_PATH);
    FOR_EACH(pool, follow->host.pools, follow->host.pool_count)
        watch_pool_file(follow, event, kernel_pool_path(pool->page_bytes, ALL_NODES).text);
    sd_event_add_inotify(event, NULL, TREE(ACTIVE_UNITS), IN_CREATE | IN_MOVED_TO | IN_DELETE,
                         on_unit_started_or_stopped, follow);
}

/* inotify does not see a PostgreSQL server map pages, nor a pool being lowered through a container's own
 * /proc or /sys. So the pools' counters are polled too. That costs a wake-up a second, so it is done only
 * while such a server uses a pool or an allowance is open. */
static void set_polling(Follow *follow, bool has_server_on_pool, bool has_allowance)
{
    follow->has_allowance = has_allowance;
    follow->poll_usec = has_server_on_pool || has_allowance ? now_usec() + POLL_USEC : NEVER;
    /* The counters are read now, so that the next reading is compared with the size that the pass has left.
     * Say that the pass grew a pool from 100 to 200 pages through a NUMA node's file, which is not watched.
     * Without this reading, another tool could set the pool back to 100 unnoticed. */
    read_pools(follow);
}

static void look_after_settling(Follow *follow)
{
    follow->settle_usec = MIN(follow->settle_usec, now_usec() + SETTLE_USEC);
}

/* A change to a file that may make a cluster's segment larger, such as postgresql.conf, gets an urgent pass.
 * That pass opens an allowance, in case the cluster is restarted before hugekeep has sized it again. One such
 * pass is enough until the next look begins. Any change also gets a look, a moment later. */
static void follow_changed_files(Follow *follow, FileChange change)
{
    if (change == FILES_MAY_CHANGE_SEGMENT && !follow->has_wanted_allowance) {
        follow->has_wanted_allowance = true;
        queue_want(follow->queue, TASK_CHANGED);
    }
    if (change != FILES_UNCHANGED)
        look_after_settling(follow);
}

static void tick(Follow *follow)
{
    bool backoff_ends = follow->backoff_until_usec && !follow_is_backing_off(follow);
    /* Without inotify, a look at every tick is the only way to learn of a changed file. */
    bool has_no_watches = watches_fd(&follow->watches) < 0;

    if (backoff_ends)
        follow->backoff_until_usec = 0;
    if (backoff_ends || follow->pending || has_no_watches || fingerprint_has_changed(follow))
        queue_want(follow->queue, TASK_FOLLOW);
    follow->tick_usec = now_usec() + TICK_USEC;
}

bool follow_run(Follow *follow)
{
    uint64_t now = now_usec();

    follow_changed_files(follow, TAKE(follow->watches.change, FILES_UNCHANGED));
    if (now >= follow->poll_usec) {
        read_pools(follow);
        follow->poll_usec = now + POLL_USEC;
    }
    if (now >= follow->settle_usec) {
        queue_want(follow->queue, TASK_FOLLOW);
        follow->settle_usec = NEVER;
    }
    if (now >= follow->return_usec) {
        queue_want(follow->queue, TASK_FOLLOW);
        follow->return_usec = NEVER;
    }
    if (now < follow->tick_usec)
        return false;
    tick(follow);
    return true;
}

uint64_t follow_due_usec(const Follow *follow)
{
    return MIN(MIN(follow->tick_usec, follow->poll_usec), MIN(follow->settle_usec, follow->return_usec));
}

void follow_before_job(Follow *follow, const Job *job)
{
    if (!task_is_own(job->first.task))
        return;

    follow->pending = follow->has_wanted_allowance = false;
    follow->began_usec = job->started_usec;
    int r = watches_renew(&follow->watches);
    if (r < 0 && job->first.task == TASK_START)
        log_line(LOG_WARNING, "cannot watch files (%s), so changes are noticed only every 20 s",
                 strerror(-r));
}

/* Counts a repair, which is a pass that has undone another tool's write to a pool or a knob. If that keeps
 * happening, as when tuned has a value of its own, the two would fight for ever. So from the fifth repair on
 * the daemon backs off: for a while, a pass that it makes on noticing a change sets no knob, and grows a pool
 * only by the surplus pages that running PostgreSQL servers have already. The first such pause is 2 minutes,
 * and each further one twice as long, up to 64 minutes. The count starts again once ten minutes have passed
 * with neither a repair nor a pause. */
static void count_repair(Follow *follow)
{
    uint64_t now = now_usec();

    if (now > follow->repairs_end_usec)
        follow->repairs = 0;
    follow->repairs_end_usec = now + REPAIRS_FORGOTTEN_USEC;
    if (++follow->repairs < REPAIRS_BEFORE_BACKOFF)
        return;

    unsigned doublings = MIN(follow->repairs - REPAIRS_BEFORE_BACKOFF, BACKOFF_DOUBLINGS_MAX);
    uint64_t pause_usec = BACKOFF_USEC << doublings;
    follow->backoff_until_usec = now + pause_usec;
    follow->repairs_end_usec += pause_usec;
    log_line(LOG_WARNING,
             "something else keeps changing the pool or its settings (%u repairs); for %u minutes, repairing "
             "only what running servers use. `hugekeep check` may name it",
             follow->repairs, (unsigned)(pause_usec / SECONDS(60)));
}

/* An urgent pass only opens an allowance. A look has to follow, to size the clusters and close the allowance
 * again. The look is asked for only now that the urgent pass has ended, since a look that began before the
 * allowance was opened leaves it open. If the urgent pass was for a changed file, or failed, the look waits a
 * moment. If it was for a pool that had become smaller, `pending` says whether another tool did that, and
 * then the look comes at once. If hugekeep itself shrank the pool, no allowance was opened, and no look is
 * needed. */
static void after_urgent_pass(Follow *follow, Task task, const JobResult *result)
{
    if (task == TASK_CHANGED || !result->succeeded)
        look_after_settling(follow);
    else if (result->pending)
        queue_want(follow->queue, TASK_FOLLOW);
}

static void after_own_pass(Follow *follow, const JobResult *result)
{
    watches_replace(&follow->watches, result->succeeded);
    follow->fingerprint = result->fingerprint;
    follow->pending |= result->pending || !result->succeeded;
    if (!result->succeeded)
        return;
    set_polling(follow, result->has_server_on_pool, result->has_allowance);
    follow->return_usec = result->return_usec ? result->return_usec : NEVER;
}

static void after_reservation(Follow *follow, const Job *job, const JobResult *result)
{
    /* The pass for a call of Reserve looks only at the clusters that the call names. It cannot tell whether
     * the other clusters need a pass, so the next tick makes one. */
    follow->pending = true;
    if (result->has_allowance)
        set_polling(follow, true, true);
    /* Each look at all clusters fills a fresh inotify instance, which replaces the old one. If such a look
     * began after this job did, the job has added its watches to the old instance, and they are lost. That
     * look may not have known the job's cluster yet, so another look is needed to watch it. */
    if (job->started_usec < follow->began_usec)
        look_after_settling(follow);
}

void follow_after_job(Follow *follow, const Job *job, const JobResult *result)
{
    Task task = job->first.task;

    if (task_is_question(task))
        return;
    if (task_is_urgent(task))
        after_urgent_pass(follow, task, result);
    else if (task_is_own(task))
        after_own_pass(follow, result);
    else
        after_reservation(follow, job, result);
    if (result->repaired)
        count_repair(follow);
}

bool follow_is_backing_off(const Follow *follow)
{
    return follow->backoff_until_usec > now_usec();
}

void follow_end_backoff(Follow *follow)
{
    follow->repairs = 0;
    follow->backoff_until_usec = 0;
}
