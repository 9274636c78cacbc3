#include "service/root/root.h"

#include <sys/inotify.h>

#include "base/text.h"
#include "service/event.h"

/* A postmaster opens its pid file once a minute, only to check it. */
static bool is_change(const struct inotify_event *event)
{
    return !(event->mask & IN_CLOSE_WRITE) || !event->len || !text_equal(event->name, "postmaster.pid");
}

/* A server's own files tell only that it has started or stopped. An included config may have any name. */
static bool may_change_size(const struct inotify_event *event)
{
    if (event->mask & IN_IGNORED)
        return false;
    return !event->len ||
           !(text_after(event->name, "postmaster.") || text_after(event->name, "current_logfiles"));
}

static void read_events(Watches *watches, int fd)
{
    char buffer[4096] __attribute__((aligned(__alignof__(struct inotify_event))));
    ssize_t got = read(fd, buffer, sizeof buffer);

    for (ssize_t at = 0; at < got;) {
        const struct inotify_event *event = (const void *)(buffer + at);
        if (is_change(event))
            watches->on_change(watches->context, may_change_size(event));
        at += (ssize_t)(sizeof *event + event->len);
    }
}

static int on_events(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    (void)source, (void)events;
    read_events(userdata, fd);
    return 0;
}

int watches_renew(Watches *watches)
{
    AUTO_CLOSE int fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (fd < 0)
        return -errno;

    int r = sd_event_add_io(watches->event, &watches->fresh.source, fd, EPOLLIN, on_events, watches);
    if (r < 0)
        return r;
    watches->fresh.fd = TAKE(fd, -1);
    return 0;
}

static void instance_close(WatchInstance *instance)
{
    if (!instance->source)
        return;
    instance->source = event_source_end(instance->source);
    close(instance->fd);
}

void watches_settle(Watches *watches, bool is_complete)
{
    if (!watches->fresh.source)
        return;

    WatchInstance dropped = TAKE(watches->fresh, (WatchInstance){ 0 });
    if (is_complete || !watches->current.source)
        dropped = TAKE(watches->current, dropped);
    if (dropped.source)
        read_events(watches, dropped.fd);
    instance_close(&dropped);
}

int watches_fd(const Watches *watches)
{
    if (watches->fresh.source)
        return watches->fresh.fd;
    return watches->current.source ? watches->current.fd : -1;
}

void watches_close_others(const Watches *watches, int kept_fd)
{
    const WatchInstance instances[] = { watches->current, watches->fresh };

    FOR_EACH(instance, instances, ARRAY_SIZE(instances))
        if (instance->source && instance->fd != kept_fd)
            close(instance->fd);
}

void watches_free(Watches *watches)
{
    instance_close(&watches->current);
    instance_close(&watches->fresh);
}
