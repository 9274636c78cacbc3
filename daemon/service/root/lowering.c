#include "service/root/lowering.h"

#include <fcntl.h>
#include <sys/inotify.h>

#include "base/clock.h"
#include "base/file.h"
#include "kernel/kernel.h"
#include "service/event.h"

#define POLL_USEC SECONDS(1)

static void look(Lowering *lowering)
{
    bool is_lower = false;

    FOR_EACH(pool, lowering->host.pools, lowering->host.pool_count) {
        uint64_t before = pool_persistent(pool);
        is_lower |= kernel_read_pool(kernel_real(), pool) == 0 && pool_persistent(pool) < before;
    }
    if (is_lower)
        lowering->on_lowered(lowering->context);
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
static void watch(Lowering *lowering, sd_event *event, const char *path)
{
    if (open(TREE(path), O_PATH | O_CLOEXEC) >= 0)
        sd_event_add_inotify(event, NULL, TREE(path), IN_MODIFY, on_written, lowering);
}

int lowering_init(Lowering *lowering, sd_event *event)
{
    kernel_read_host(kernel_real(), &lowering->host, NULL);
    watch(lowering, event, NR_HUGEPAGES_PATH);
    FOR_EACH(pool, lowering->host.pools, lowering->host.pool_count)
        watch(lowering, event, kernel_pool_path(pool->page_bytes, ALL_NODES).text);

    int r = sd_event_add_time(event, &lowering->poll, CLOCK_MONOTONIC, 0, MSEC(100), on_poll, lowering);
    return r < 0 ? r : sd_event_source_set_enabled(lowering->poll, SD_EVENT_OFF);
}

void lowering_set_polling(Lowering *lowering, bool polls)
{
    /* A growth may have been made where no watch sees it. */
    look(lowering);
    sd_event_source_set_time(lowering->poll, now_usec() + POLL_USEC);
    sd_event_source_set_enabled(lowering->poll, polls ? SD_EVENT_ONESHOT : SD_EVENT_OFF);
}

void lowering_free(Lowering *lowering)
{
    lowering->poll = event_source_end(lowering->poll);
}
