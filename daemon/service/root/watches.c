#include <sys/inotify.h>

#include "service/root/root.h"

static FileChange classify(const struct inotify_event *event)
{
    const char *name = event->len ? event->name : "";

    /* A postmaster opens its pid file for writing once a minute, only to check it. */
    if ((event->mask & IN_CLOSE_WRITE) && text_equal(name, "postmaster.pid"))
        return FILES_UNCHANGED;
    /* A watch that has ended, or a file that a server writes when it starts or stops, changes no setting, so
     * it needs no allowance. It still calls for a look, to see the server or to watch again. Any other file
     * may change a setting, since a config can include a file of any name. */
    if ((event->mask & IN_IGNORED) || text_after(name, "postmaster.") || text_after(name, "current_logfiles"))
        return FILES_CHANGED;
    return FILES_MAY_CHANGE_SEGMENT;
}

static void read_events(Watches *watches, int fd)
{
    char buffer[4096] __attribute__((aligned(__alignof__(struct inotify_event))));
    ssize_t got = read(fd, buffer, sizeof buffer);

    for (ssize_t at = 0; at < got;) {
        const struct inotify_event *event = (const void *)(buffer + at);
        FileChange change = classify(event);
        watches->change = MAX(watches->change, change);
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

/* Each pass that looks at all clusters adds its watches to a fresh inotify instance, so that the watches that
 * are no longer needed end with the old instance. This is called after such a pass. The fresh instance
 * replaces the current one, unless the pass failed and may have left watches out; then the current one stays,
 * if there is one. The last events of the instance that is dropped are read before it is closed. */
void watches_replace(Watches *watches, bool fresh_is_complete)
{
    if (!watches->fresh.source)
        return;

    WatchInstance dropped = TAKE(watches->fresh, (WatchInstance){ 0 });
    if (fresh_is_complete || !watches->current.source)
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

/* Closes the inotify instances that a job does not add to. Otherwise a long job would keep one alive, with
 * all its watches, after the daemon has replaced it. */
void watches_close_in_job(const Watches *watches, int kept_fd)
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
