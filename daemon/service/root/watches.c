#include "service/root/watches.h"

#include <sys/inotify.h>
#include <sys/ioctl.h>

#include "base/text.h"

/* A postmaster opens its pid file once a minute, only to check it. */
static bool is_change(const struct inotify_event *event)
{
    return !(event->mask & IN_CLOSE_WRITE) || !event->len || !text_equal(event->name, "postmaster.pid");
}

static int on_events(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    Watches *watches = userdata;
    char buffer[4096] __attribute__((aligned(__alignof__(struct inotify_event))));
    ssize_t got = read(fd, buffer, sizeof buffer);

    (void)source, (void)events;
    for (ssize_t at = 0; at < got;) {
        const struct inotify_event *event = (const void *)(buffer + at);
        if (is_change(event))
            watches->on_change(watches->context);
        at += (ssize_t)(sizeof *event + event->len);
    }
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
    instance->source = sd_event_source_disable_unref(instance->source);
    close(instance->fd);
}

static bool has_unread_events(const WatchInstance *instance)
{
    int bytes = 0;

    return instance->source && ioctl(instance->fd, FIONREAD, &bytes) == 0 && bytes > 0;
}

void watches_settle(Watches *watches, bool is_complete)
{
    if (!watches->fresh.source)
        return;

    WatchInstance dropped = TAKE(watches->fresh, (WatchInstance){ 0 });
    if (is_complete || !watches->current.source)
        dropped = TAKE(watches->current, dropped);
    if (has_unread_events(&dropped))
        watches->on_change(watches->context);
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
