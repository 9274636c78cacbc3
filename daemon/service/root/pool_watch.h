/* Notices what cannot wait for the tick. A lowered pool shows at once by inotify, and within a second where
 * the writer has a /proc or /sys of its own, whose files are not the ones that are watched. Pages that are
 * mapped while an allowance is open show within a second too. */
#pragma once

#include <systemd/sd-event.h>

#include "plan/host.h"

/* The first three members are set by the caller, and the rest is zero. */
typedef struct {
    void (*on_lowered)(void *context); /* also after hugekeep's own writes */
    void (*on_mapped)(void *context);
    void *context;
    Host host; /* with the pools as last seen */
    bool has_allowance;
    sd_event_source *poll;
} PoolWatch;

int pool_watch_init(PoolWatch *watch, sd_event *event);
void pool_watch_free(PoolWatch *watch);

/* Polling costs a wake-up a second, so it is only for while one of these holds. */
void pool_watch_set_polling(PoolWatch *watch, bool has_server_on_pool, bool has_allowance);
