/* Notices that a pool has been lowered: at once by inotify, and within a second where the writer has a /proc
 * or /sys of its own, whose files are not the ones that are watched. */
#pragma once

#include <systemd/sd-event.h>

#include "plan/host.h"

/* The first two members are set by the caller, and the rest is zero. */
typedef struct {
    void (*on_lowered)(void *context); /* also after hugekeep's own writes */
    void *context;
    Host host; /* with the pools as last seen */
    sd_event_source *poll;
} Lowering;

int lowering_init(Lowering *lowering, sd_event *event);
void lowering_free(Lowering *lowering);

/* Polling costs a wake-up a second, so it is for while a server is on a pool. */
void lowering_set_polling(Lowering *lowering, bool polls);
