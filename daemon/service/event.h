/* Two calls of sd-event that systemd 239 lacks, or answers in another way. */
#pragma once

#include <stdbool.h>
#include <systemd/sd-event.h>

/* sd_event_source_disable_unref(). */
static inline sd_event_source *event_source_end(sd_event_source *source)
{
    if (source)
        sd_event_source_set_enabled(source, SD_EVENT_OFF);
    return sd_event_source_unref(source);
}

static inline bool event_source_is_on(sd_event_source *source)
{
    int enabled = SD_EVENT_OFF;

    sd_event_source_get_enabled(source, &enabled);
    return enabled != SD_EVENT_OFF;
}
