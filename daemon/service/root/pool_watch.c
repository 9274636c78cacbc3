#include "service/root/pool_watch.h"

#include <fcntl.h>
#include <sys/inotify.h>

#include "base/clock.h"
#include "base/file.h"
#include "kernel/kernel.h"
#include "service/event.h"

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
