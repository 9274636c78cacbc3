#include "service/root/follow.h"

#include <sys/inotify.h>

#include "base/file.h"
#include "kernel/kernel.h"
#include "kernel/mounts.h"
#include "service/log.h"
#include "sources/postgres/process.h"

#define SETTLE_USEC SECONDS(1) /* for an editor to finish, or a server to map its segment */
#define TICK_USEC SECONDS(20)
#define REPAIRS_BEFORE_BACKOFF 5
#define REPAIRS_FORGOTTEN_USEC SECONDS(600)
#define BACKOFF_USEC SECONDS(120)
#define BACKOFF_DOUBLINGS_MAX 5

/* Changes when something that the plan depends on, and that inotify cannot see, has changed. Cheap. */
static uint64_t take_fingerprint(void)
{
    AUTO_FREE Postmaster *postmasters = NULL;
    size_t count = postmasters_find(&postmasters);
    uint64_t hash = mounts_fingerprint();
    Host host;

    FOR_EACH(postmaster, postmasters, count)
        hash = hash_bytes(hash, &postmaster->pid, sizeof postmaster->pid);
    if (kernel_read_host(kernel_real(), &host, NULL) < 0)
        return hash;
    FOR_EACH(pool, host.pools, host.pool_count) {
        const uint64_t counts[] = { pool_persistent(pool), pool_in_use(pool) };
        hash = hash_bytes(hash, counts, sizeof counts);
    }
    FOR_EACH(knob, host.knobs, KNOB_COUNT)
        hash = hash_text(hash, knob->text);
    return hash;
}

static int on_settled(sd_event_source *source, uint64_t usec, void *userdata)
{
    Follow *follow = userdata;

    (void)source, (void)usec;
    follow->hooks.on_due(follow->hooks.context);
    return 0;
}

static void follow_soon(void *context)
{
    Follow *follow = context;

    if (sd_event_source_get_enabled(follow->settle, NULL) > 0)
        return;
    sd_event_source_set_time(follow->settle, now_usec() + SETTLE_USEC);
    sd_event_source_set_enabled(follow->settle, SD_EVENT_ONESHOT);
}

/* Surplus pages are lost at their server's next backend crash, so they do not wait for the tick. */
static int on_pool_written(sd_event_source *source, const struct inotify_event *event, void *userdata)
{
    Host host = { 0 };

    (void)source, (void)event;
    kernel_read_host(kernel_real(), &host, NULL);
    FOR_EACH(pool, host.pools, host.pool_count)
        if (pool->surplus)
            follow_soon(userdata);
    return 0;
}

static int on_tick(sd_event_source *source, uint64_t usec, void *userdata)
{
    Follow *follow = userdata;
    bool backoff_ends = follow->backoff_until_usec && follow->backoff_until_usec <= usec;

    follow->hooks.on_tick(follow->hooks.context);
    if (backoff_ends)
        follow->backoff_until_usec = 0;
    /* Without inotify, looking is the only way to learn of a changed file. */
    if (backoff_ends || follow->pending || watches_fd(&follow->watches) < 0 ||
        take_fingerprint() != follow->fingerprint)
        follow->hooks.on_due(follow->hooks.context);
    sd_event_source_set_time(source, now_usec() + TICK_USEC);
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

void follow_before_job(Follow *follow, const Job *job)
{
    if (!task_is_own(job->first.task))
        return;

    follow->fingerprint = take_fingerprint();
    follow->pending = false;
    follow->renewed_usec = job->started_usec;
    int r = watches_renew(&follow->watches);
    if (r < 0 && job->first.task == TASK_START)
        log_line(LOG_WARNING, "cannot watch files (%s), so changes are noticed only every 20 s",
                 strerror(-r));
}

static void count_repair(Follow *follow)
{
    uint64_t now = now_usec();

    if (now > follow->calm_at_usec)
        follow->repairs = 0;
    follow->calm_at_usec = now + REPAIRS_FORGOTTEN_USEC;
    if (++follow->repairs < REPAIRS_BEFORE_BACKOFF)
        return;

    unsigned doublings = MIN(follow->repairs - REPAIRS_BEFORE_BACKOFF, BACKOFF_DOUBLINGS_MAX);
    uint64_t pause_usec = BACKOFF_USEC << doublings;
    follow->backoff_until_usec = now + pause_usec;
    follow->calm_at_usec += pause_usec;
    log_line(LOG_WARNING,
             "something else keeps changing the pool or its settings (%u repairs); for %u minutes, repairing "
             "only what running servers use. `hugekeep check` may name it",
             follow->repairs, (unsigned)(pause_usec / SECONDS(60)));
}

void follow_after_job(Follow *follow, const Job *job, const JobResult *result)
{
    if (task_is_question(job->first.task))
        return;

    if (task_is_own(job->first.task)) {
        watches_settle(&follow->watches, result->succeeded);
        follow->pending |= result->pending || !result->succeeded;
    } else {
        /* A reservation looks at its own clusters only, so it cannot tell that nothing is pending. */
        follow->pending = true;
        /* It added its watches to an instance that goes, and its cluster may be new to the fresh one. */
        if (job->started_usec < follow->renewed_usec)
            follow_soon(follow);
    }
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

int follow_init(Follow *follow, sd_event *event, FollowHooks hooks)
{
    Host host = { 0 };

    *follow = (Follow){ .hooks = hooks,
                        .watches = { .event = event, .on_change = follow_soon, .context = follow } };

    /* Where these fail, the tick still sees the pools. */
    kernel_read_host(kernel_real(), &host, NULL);
    sd_event_add_inotify(event, NULL, TREE(NR_HUGEPAGES_PATH), IN_MODIFY, on_pool_written, follow);
    FOR_EACH(pool, host.pools, host.pool_count)
        sd_event_add_inotify(event, NULL, TREE(kernel_pool_path(pool->page_bytes, ALL_NODES).text), IN_MODIFY,
                             on_pool_written, follow);

    int r =
        sd_event_add_time(event, &follow->settle, CLOCK_MONOTONIC, UINT64_MAX, MSEC(50), on_settled, follow);
    if (r >= 0)
        r = sd_event_source_set_enabled(follow->settle, SD_EVENT_OFF);
    if (r >= 0)
        r = sd_event_add_time(event, NULL, CLOCK_MONOTONIC, now_usec() + TICK_USEC, 0, on_tick, follow);
    return r;
}

void follow_free(Follow *follow)
{
    watches_free(&follow->watches);
    follow->settle = sd_event_source_disable_unref(follow->settle);
}
