/* The inotify watches on the clusters' files. The owners' children add them, so root follows none of their
 * paths, and cannot tell which are still needed. So each job that looks at all clusters fills a fresh
 * instance, which then replaces the old one. Until then both are heard, and no event is lost. */
#pragma once

#include <stdbool.h>
#include <systemd/sd-event.h>

typedef struct {
    sd_event_source *source; /* NULL: there is none */
    int fd;
} WatchInstance;

/* The first three members are set by the caller, and the rest is zero. */
typedef struct {
    sd_event *event;
    void (*on_change)(void *context, bool may_change_size);
    void *context;
    WatchInstance current, fresh;
} Watches;

/* Before such a job. If this fails, the job adds to the old instance, if there is one. */
int watches_renew(Watches *watches);

/* After it. If it did not end well, its instance may lack watches, and the old one stays. */
void watches_settle(Watches *watches, bool is_complete);

/* The newest instance, for a job to add to; or -1. */
int watches_fd(const Watches *watches);

/* In a job's child, which must not keep an instance alive that it does not use. */
void watches_close_others(const Watches *watches, int kept_fd);

void watches_free(Watches *watches);
