#include <fcntl.h>
#include <sys/inotify.h>

#include "base/clock.h"
#include "base/file.h"
#include "kernel/kernel.h"
#include "kernel/mounts.h"
#include "postgres/find/process.h"
#include "service/event.h"
#include "service/root/root.h"
#include "service/service.h"

#define POLL_USEC SECONDS(1)

static void look(PoolWatch *watch)
{
    bool is_lower = false, has_more_in_use = false;

    FOR_EACH(pool, watch->host.pools, watch->host.pool_count) {
        uint64_t size = pool_persistent(pool), in_use = pool_in_use(pool);
        if (kernel_read_pool(kernel_real(), pool) < 0)
            continue;
        is_lower |= pool_persistent(pool) < size;
        has_more_in_use |= pool_in_use(pool) > in_use;
    }
    if (is_lower)
        watch->on_lowered(watch->context);
    if (has_more_in_use && watch->has_allowance)
        watch->on_mapped(watch->context);
}

static int on_written(sd_event_source *source, const struct inotify_event *event, void *userdata)
{
    (void)source, (void)event;
    look(userdata);
    return 0;
}

static int on_poll(sd_event_source *source, uint64_t usec, void *userdata)
{
    (void)usec;
    look(userdata);
    sd_event_source_set_time(source, now_usec() + POLL_USEC);
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

/* The file stays open for good. Once the kernel has dropped its name from the cache, the next writer opens
 * another inode than the one that is watched. Where this fails, polling and the tick still see the pool. */
static void watch_file(PoolWatch *watch, sd_event *event, const char *path)
{
    if (open(TREE(path), O_PATH | O_CLOEXEC) >= 0)
        sd_event_add_inotify(event, NULL, TREE(path), IN_MODIFY, on_written, watch);
}

int pool_watch_init(PoolWatch *watch, sd_event *event)
{
    kernel_read_host(kernel_real(), &watch->host, NULL);
    watch_file(watch, event, NR_HUGEPAGES_PATH);
    FOR_EACH(pool, watch->host.pools, watch->host.pool_count)
        watch_file(watch, event, kernel_pool_path(pool->page_bytes, ALL_NODES).text);

    int r = sd_event_add_time(event, &watch->poll, CLOCK_MONOTONIC, 0, MSEC(100), on_poll, watch);
    return r < 0 ? r : sd_event_source_set_enabled(watch->poll, SD_EVENT_OFF);
}

void pool_watch_set_polling(PoolWatch *watch, bool has_server_on_pool, bool has_allowance)
{
    bool polls = has_server_on_pool || has_allowance;

    watch->has_allowance = has_allowance;
    /* A growth may have been made where no watch sees it. */
    look(watch);
    sd_event_source_set_time(watch->poll, now_usec() + POLL_USEC);
    sd_event_source_set_enabled(watch->poll, polls ? SD_EVENT_ONESHOT : SD_EVENT_OFF);
}

void pool_watch_free(PoolWatch *watch)
{
    watch->poll = event_source_end(watch->poll);
}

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
        const uint64_t counts[] = { pool_persistent(pool), pool_in_use(pool), pool->overcommit };
        hash = hash_bytes(hash, counts, sizeof counts);
    }
    FOR_EACH(knob, host.knobs, KNOB_COUNT)
        hash = hash_text(hash, knob->text);
    return hash;
}

static int on_timer(sd_event_source *source, uint64_t usec, void *userdata)
{
    Follow *follow = userdata;

    (void)source, (void)usec;
    follow->hooks.on_due(follow->hooks.context, TASK_FOLLOW);
    return 0;
}

static void follow_soon(Follow *follow)
{
    if (event_source_is_on(follow->settle))
        return;
    sd_event_source_set_time(follow->settle, now_usec() + SETTLE_USEC);
    sd_event_source_set_enabled(follow->settle, SD_EVENT_ONESHOT);
}

static void on_change(void *context, bool may_change_size)
{
    Follow *follow = context;

    if (may_change_size && !TAKE(follow->has_told_change, true))
        follow->hooks.on_due(follow->hooks.context, TASK_CHANGED);
    follow_soon(follow);
}

static void on_lowered(void *context)
{
    Follow *follow = context;

    follow->hooks.on_due(follow->hooks.context, TASK_LOWERED);
}

static void on_mapped(void *context)
{
    Follow *follow = context;

    follow->hooks.on_due(follow->hooks.context, TASK_FOLLOW);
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
        follow->hooks.on_due(follow->hooks.context, TASK_FOLLOW);
    sd_event_source_set_time(source, now_usec() + TICK_USEC);
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

void follow_before_job(Follow *follow, const Job *job)
{
    if (!task_is_own(job->first.task))
        return;

    follow->fingerprint = take_fingerprint();
    follow->pending = follow->has_told_change = false;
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

/* The look that ends an allowance has to begin after that was written. */
static void follow_urgent_job(Follow *follow, Task task, const JobResult *result)
{
    if (task == TASK_CHANGED || !result->succeeded)
        follow_soon(follow);
    else if (result->pending)
        follow->hooks.on_due(follow->hooks.context, TASK_FOLLOW);
}

static void await_next_plan(Follow *follow, const JobResult *result)
{
    pool_watch_set_polling(&follow->pools, result->has_server_on_pool, result->has_allowance);
    sd_event_source_set_time(follow->return_due, result->return_usec);
    sd_event_source_set_enabled(follow->return_due, result->return_usec ? SD_EVENT_ONESHOT : SD_EVENT_OFF);
}

void follow_after_job(Follow *follow, const Job *job, const JobResult *result)
{
    if (task_is_question(job->first.task))
        return;

    if (task_is_urgent(job->first.task)) {
        follow_urgent_job(follow, job->first.task, result);
    } else if (task_is_own(job->first.task)) {
        watches_settle(&follow->watches, result->succeeded);
        if (result->succeeded)
            await_next_plan(follow, result);
        follow->pending |= result->pending || !result->succeeded;
    } else {
        /* A reservation looks at its own clusters only, so it cannot tell that nothing is pending. */
        follow->pending = true;
        if (result->has_allowance)
            pool_watch_set_polling(&follow->pools, true, true);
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

static int add_idle_timer(Follow *follow, sd_event *event, sd_event_source **ret)
{
    int r = sd_event_add_time(event, ret, CLOCK_MONOTONIC, UINT64_MAX, MSEC(50), on_timer, follow);

    return r < 0 ? r : sd_event_source_set_enabled(*ret, SD_EVENT_OFF);
}

int follow_init(Follow *follow, sd_event *event, FollowHooks hooks)
{
    *follow = (Follow){ .hooks = hooks,
                        .watches = { .event = event, .on_change = on_change, .context = follow },
                        .pools = { .on_lowered = on_lowered, .on_mapped = on_mapped, .context = follow } };

    int r = pool_watch_init(&follow->pools, event);
    if (r >= 0)
        r = add_idle_timer(follow, event, &follow->settle);
    if (r >= 0)
        r = add_idle_timer(follow, event, &follow->return_due);
    if (r >= 0)
        r = sd_event_add_time(event, NULL, CLOCK_MONOTONIC, now_usec() + TICK_USEC, 0, on_tick, follow);
    return r;
}

void follow_free(Follow *follow)
{
    watches_free(&follow->watches);
    pool_watch_free(&follow->pools);
    follow->settle = event_source_end(follow->settle);
    follow->return_due = event_source_end(follow->return_due);
}
