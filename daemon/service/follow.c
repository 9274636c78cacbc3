/* Notices change: in the clusters' files through inotify, and in everything else at a slow tick. */
#include <sys/inotify.h>

#include "base/clock.h"
#include "base/file.h"
#include "service/daemon.h"
#include "service/log.h"

#define SETTLE_USEC SECONDS(1) /* for an editor to finish, or a server to map its segment */
#define TICK_USEC SECONDS(20)
#define REPAIRS_BEFORE_BACKOFF 5
#define REPAIRS_FORGOTTEN_USEC SECONDS(600)
#define BACKOFF_USEC SECONDS(120)
#define BACKOFF_DOUBLINGS_MAX 5

static int on_settled(sd_event_source *source, uint64_t usec, void *userdata)
{
    (void)source, (void)usec;
    jobs_want(userdata, APPLY_FOLLOW);
    return 0;
}

static void follow_soon(Daemon *daemon)
{
    if (sd_event_source_get_enabled(daemon->settle, NULL) > 0)
        return;
    sd_event_source_set_time(daemon->settle, now_usec() + SETTLE_USEC);
    sd_event_source_set_enabled(daemon->settle, SD_EVENT_ONESHOT);
}

static int on_files(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    char buffer[4096] __attribute__((aligned(__alignof__(struct inotify_event))));
    ssize_t got = read(fd, buffer, sizeof buffer);

    (void)source, (void)events;
    for (ssize_t at = 0; at < got;) {
        const struct inotify_event *event = (const void *)(buffer + at);
        /* A postmaster opens that file once a minute, only to check it. */
        if (!(event->mask & IN_CLOSE_WRITE) || !event->len || !text_equal(event->name, "postmaster.pid"))
            follow_soon(userdata);
        at += (ssize_t)(sizeof *event + event->len);
    }
    return 0;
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
    Daemon *daemon = userdata;
    bool backoff_ends = daemon->backoff_until_usec && daemon->backoff_until_usec <= usec;

    if (backoff_ends)
        daemon->backoff_until_usec = 0;
    /* Without inotify, looking is the only way to learn of a changed file. */
    if (backoff_ends || daemon->pending || daemon->watch_fd < 0 ||
        keeper_fingerprint(kernel_real()) != daemon->fingerprint)
        jobs_want(daemon, APPLY_FOLLOW);
    sd_event_source_set_time(source, now_usec() + TICK_USEC);
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

void follow_after_job(Daemon *daemon, const Aftermath *aftermath)
{
    uint64_t now = now_usec();

    daemon->pending = aftermath->pending;
    if (!aftermath->repaired)
        return;
    if (now > daemon->calm_at_usec)
        daemon->repairs = 0;
    daemon->calm_at_usec = now + REPAIRS_FORGOTTEN_USEC;
    if (++daemon->repairs < REPAIRS_BEFORE_BACKOFF)
        return;

    uint64_t pause_usec = BACKOFF_USEC
                          << MIN(daemon->repairs - REPAIRS_BEFORE_BACKOFF, BACKOFF_DOUBLINGS_MAX);
    daemon->backoff_until_usec = now + pause_usec;
    daemon->calm_at_usec += pause_usec;
    log_line(LOG_WARNING,
             "something else keeps changing the pool or its settings (%u repairs); for %u minutes, repairing "
             "only what running servers use. `hugekeep check` may name it",
             daemon->repairs, (unsigned)(pause_usec / SECONDS(60)));
}

int follow_init(Daemon *daemon)
{
    Host host = { 0 };

    kernel_read_host(kernel_real(), &host, NULL);
    sd_event_add_inotify(daemon->event, NULL, TREE(NR_HUGEPAGES_PATH), IN_MODIFY, on_pool_written, daemon);
    FOR_EACH(pool, host.pools, host.pool_count)
        sd_event_add_inotify(daemon->event, NULL, TREE(kernel_pool_path(pool->page_bytes, ALL_NODES).text),
                             IN_MODIFY, on_pool_written, daemon);

    /* The owners' children add the watches, so root follows none of their paths. */
    daemon->watch_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (daemon->watch_fd < 0)
        log_line(LOG_WARNING, "cannot watch files (%s), so changes are noticed only every 20 s",
                 strerror(errno));
    int r = daemon->watch_fd < 0
                ? 0
                : sd_event_add_io(daemon->event, NULL, daemon->watch_fd, EPOLLIN, on_files, daemon);
    if (r >= 0)
        r = sd_event_add_time(daemon->event, &daemon->settle, CLOCK_MONOTONIC, UINT64_MAX, MSEC(50),
                              on_settled, daemon);
    if (r >= 0)
        r = sd_event_source_set_enabled(daemon->settle, SD_EVENT_OFF);
    return r < 0 ? r
                 : sd_event_add_time(daemon->event, NULL, CLOCK_MONOTONIC, now_usec() + TICK_USEC, 0, on_tick,
                                     daemon);
}
