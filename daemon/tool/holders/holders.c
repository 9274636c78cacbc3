#include "tool/holders/holders.h"

#include <systemd/sd-login.h>

#include "base/clock.h"
#include "child/child.h"
#include "kernel/proc.h"
#include "tool/holders/objects.h"

#define PATIENCE_USEC SECONDS(5) /* a process that hangs can keep its mappings locked */
#define LISTED_MAX 100

static uint64_t pages_in_use(const PoolReport *pool)
{
    return size_sub(pool->total, pool->available);
}

static void find_objects(void *result, const void *argument)
{
    const Report *report = argument;
    Objects *objects = result;

    objects_add_mapped(objects);
    objects_add_files(objects);
    FOR_EACH_IN(pool, report->pools) {
        uint64_t left_bytes = size_mul(pages_in_use(pool), pool->page_bytes);
        FOR_EACH_IN(object, *objects)
            if (object->page_bytes == pool->page_bytes)
                left_bytes = size_sub(left_bytes, object->sure_bytes);
        if (left_bytes)
            objects_add_segments(objects, pool->page_bytes, left_bytes);
    }
}

static void describe_process(Holder *holder, pid_t pid, const Report *report)
{
    AUTO_FREE char *command = NULL, *unit = NULL;
    ProcessStatus status = process_status(pid);
    size_t length = 0;

    holder->pid = count_if(true, (uint64_t)pid);
    if (status.exists)
        SET(holder->user, owner_name(status.owner.uid).text);
    /* Less its newline; the name may have more of those. */
    if (file_read(proc_path(pid, "comm").text, &command, &length) == 0 && length)
        PRINT(holder->command, "%.*s", (int)length - 1, command);
    if (sd_pid_get_unit(pid, &unit) >= 0)
        SET(holder->unit, unit);
    FOR_EACH_IN(cluster, report->clusters)
        if (cluster->pid.value == holder->pid.value)
            SET(holder->cluster, cluster->name);
}

/* A process is listed once for each kind, and with a place only if it has one object of that kind. */
static void add_holder(PoolReport *pool, const Object *object, uint64_t pages, const Report *report)
{
    FOR_EACH_IN(holder, pool->holders)
        if (object->pid && holder->pid.value == (uint64_t)object->pid && holder->kind == object->kind) {
            holder->pages += pages;
            holder->place[0] = '\0';
            return;
        }

    Holder *holder = ADD_TO(pool->holders);
    *holder = (Holder){ object->kind, .pages = pages };
    SET(holder->place, object->kind == HOLDER_SYSV ? MESSAGE("%" PRIu64, object->inode) : object->path);
    if (object->pid)
        describe_process(holder, object->pid, report);
    else
        SET(holder->user, owner_name(object->uid).text);
}

static int compare_pages(const void *a, const void *b)
{
    uint64_t first = ((const Holder *)a)->pages, second = ((const Holder *)b)->pages;
    return (first < second) - (first > second);
}

static void attribute(PoolReport *pool, const Objects *objects, const Report *report)
{
    AUTO_FREE uint64_t *pages = must(calloc(objects->count + 1, sizeof *pages));
    uint64_t left = pages_in_use(pool);

    for (size_t i = 0; i < objects->count; i++)
        if (objects->items[i].page_bytes == pool->page_bytes) {
            pages[i] = MIN(objects->items[i].sure_bytes / pool->page_bytes, left);
            left -= pages[i];
        }
    /* The kernel does not tell whether a file's untouched part has pages reserved. It is taken to have them
     * if that many of the pages in use are still unexplained. */
    for (size_t i = 0; i < objects->count; i++) {
        const Object *object = &objects->items[i];
        uint64_t untouched = size_sub(object->likely_bytes, object->sure_bytes) / pool->page_bytes;
        if (object->page_bytes == pool->page_bytes && untouched <= left) {
            pages[i] += untouched;
            left -= untouched;
        }
        if (pages[i])
            add_holder(pool, object, pages[i], report);
    }

    if (pool->holders.count)
        qsort(pool->holders.items, pool->holders.count, sizeof(Holder), compare_pages);
    while (pool->holders.count > LISTED_MAX)
        left += pool->holders.items[--pool->holders.count].pages;
    if (left)
        *ADD_TO(pool->holders) = (Holder){ HOLDER_UNKNOWN, .pages = left };
}

void holders_add(Report *report)
{
    AUTO_FREE Objects *objects = must(calloc(1, sizeof *objects));
    Child child = { .run = find_objects,
                    .argument = report,
                    .result = objects,
                    .result_bytes = sizeof *objects,
                    .patience_usec = PATIENCE_USEC,
                    .is_killed_if_late = true };
    bool any_is_used = false;

    FOR_EACH_IN(pool, report->pools)
        any_is_used |= pages_in_use(pool) > 0;
    /* Another tree's pools are not held by this machine's processes. */
    if (any_is_used && !*tree_root())
        children_run(&child, 1, NO_INHERITANCE);
    if (child.error < 0)
        words_add(&report->warnings,
                  "not every process could be looked at, so some holders are not attributed");
    FOR_EACH_IN(pool, report->pools)
        attribute(pool, objects, report);
}
