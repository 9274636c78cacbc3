/* Watches the running servers: their page tables, and how often they start backends. */
#include <fcntl.h>

#include "base/clock.h"
#include "child/child.h"
#include "kernel/proc.h"
#include "postgres/find/process.h"
#include "tool/advise/advise.h"

/* The page tables that a server's processes would keep on huge pages are those of their code, libraries and
 * heap. The kernel tells only each process's sum, so they are counted from the pages that it has mapped. */

#define SAMPLES 24
#define LEVELS 3 /* below the top one, which the kernel does not count */
#define PRESENT_OR_SWAPPED (UINT64_C(3) << 62)

/* A table of each level maps a range of addresses, and is needed once any page in that range is mapped. */
typedef struct {
    uint64_t page_bytes, entries; /* of one table */
    uint64_t last_range[LEVELS];  /* of the last address, as they come in order; UINT64_MAX at first */
    uint64_t tables;
} Counter;

static void count_address(Counter *counter, uint64_t address)
{
    uint64_t range = address / counter->page_bytes;

    for (int level = 0; level < LEVELS; level++) {
        range /= counter->entries;
        if (counter->last_range[level] != range)
            counter->tables++;
        counter->last_range[level] = range;
    }
}

static void count_mapping(Counter *counter, int pagemap_fd, const MemoryMap *map)
{
    AUTO_FREE uint64_t *entries = must(malloc(counter->page_bytes));
    uint64_t end = map->end / counter->page_bytes;

    for (uint64_t page = map->start / counter->page_bytes, count; page < end; page += count) {
        count = MIN(counter->entries - page % counter->entries, end - page);
        ssize_t got = pread(pagemap_fd, entries, count * sizeof *entries, (off_t)(page * sizeof *entries));
        if (got <= 0)
            return;
        FOR_EACH(entry, entries, (size_t)got / sizeof *entries)
            if (*entry & PRESENT_OR_SWAPPED) {
                count_address(counter, page * counter->page_bytes);
                break;
            }
    }
}

static bool is_segment(const MemoryMap *map, const Usage *usage)
{
    return map->start == usage->ordinary_address || text_after(map->path, "/anon_hugepage");
}

static uint64_t measure_process(pid_t pid, const Usage *usage)
{
    CLEANUP(memory_maps_free) MemoryMaps maps = process_maps(pid);
    AUTO_CLOSE int pagemap_fd = open(proc_path(pid, "pagemap").text, O_RDONLY | O_CLOEXEC);
    uint64_t page_bytes = (uint64_t)getpagesize();
    Counter counter = { page_bytes, .entries = page_bytes / sizeof(uint64_t),
                        .last_range = { UINT64_MAX, UINT64_MAX, UINT64_MAX } };

    if (pagemap_fd < 0)
        return 0;
    FOR_EACH_IN(map, maps)
        if (!text_after(map->rights, "---") && !is_segment(map, usage))
            count_mapping(&counter, pagemap_fd, map);
    return counter.tables * page_bytes;
}

/* In bytes, for an average process; 0 if none could be read. For the server's owner. */
static uint64_t own_tables_measure(pid_t postmaster)
{
    CLEANUP(pids_free) Pids processes = process_children(postmaster);
    Usage usage = usage_of_process(postmaster);
    uint64_t bytes = 0, measured = 0;

    *ADD_TO(processes) = postmaster;
    size_t stride = pages_for(processes.count, SAMPLES);
    for (size_t i = stride / 2; i < processes.count; i += stride) {
        uint64_t of_one = measure_process(processes.items[i], &usage);
        bytes += of_one;
        measured += of_one > 0;
    }
    return measured ? bytes / measured : 0;
}

/* No file counts a postmaster's forks. A backend lives for some milliseconds at least, so polling sees it. */
#define POLL_USEC MSEC(1)
#define MINUTE_USEC SECONDS(60)
#define LEAST_SEEN 3 /* fewer may be chance, and give no rate */

typedef struct {
    pid_t postmaster;
    Pids last;
    Arrivals arrivals;
} Watch;

static bool was_there(const Pids *last, pid_t pid)
{
    for (size_t i = last->count; i-- > 0;)
        if (last->items[i] == pid)
            return true;
    return false;
}

/* New children are at the end of the list. */
static void poll_once(Watch *watch, uint64_t elapsed_usec)
{
    Pids now = process_children(watch->postmaster);

    for (size_t i = now.count; i-- > 0 && !was_there(&watch->last, now.items[i]);)
        *ADD_TO(watch->arrivals) = elapsed_usec;
    pids_free(&watch->last);
    watch->last = now;
}

/* The children that are less than a minute old. Those that came in the server's first second are its
 * background processes, and do not count. */
static uint64_t count_young(const Watch *watch)
{
    uint64_t most_usec = MIN(MINUTE_USEC, size_sub(process_stat(watch->postmaster).age_usec, SECONDS(1)));
    uint64_t young = 0;

    for (size_t i = watch->last.count; i-- > 0;) {
        uint64_t age_usec = process_stat(watch->last.items[i]).age_usec;
        if (age_usec != UINT64_MAX && age_usec >= most_usec)
            break;
        young++;
    }
    return young;
}

static void poll_all(Watch *watches, size_t count, uint64_t watch_usec, WatchProgress *progress)
{
    uint64_t began_usec = now_usec(), show_usec = 0;

    for (uint64_t elapsed_usec = 0; elapsed_usec < watch_usec; elapsed_usec = now_usec() - began_usec) {
        if (elapsed_usec >= show_usec) {
            progress(elapsed_usec, watch_usec);
            show_usec += SECONDS(1);
        }
        FOR_EACH(watch, watches, count)
            if (watch->last.count)
                poll_once(watch, elapsed_usec);
        usleep(POLL_USEC);
    }
}

/* Backends that began before the watch and are still there give a lower bound. That is all that shows of a
 * pooler which renews its connections once a minute. */
static void take_rate(Activity *activity, const Watch *watch, uint64_t watch_usec)
{
    uint64_t young = count_young(watch);

    activity->new_backends_seen = count_if(true, watch->arrivals.count);
    if (watch->arrivals.count >= LEAST_SEEN)
        activity->new_backends_a_minute =
            count_if(true, MAX(arrivals_a_minute(&watch->arrivals, watch_usec), young));
    else
        activity->new_backends_a_minute = count_if(young >= LEAST_SEEN, young);
}

static void count_new_backends(const Report *report, uint64_t watch_usec, WatchProgress *progress,
                               Activity *activities)
{
    AUTO_FREE Watch *watches = must(calloc(report->clusters.count + 1, sizeof *watches));
    bool any_runs = false;

    for (size_t i = 0; i < report->clusters.count; i++) {
        watches[i].postmaster = (pid_t)report->clusters.items[i].pid.value;
        watches[i].last = process_children(watches[i].postmaster);
        any_runs |= watches[i].last.count > 0;
    }
    if (any_runs)
        poll_all(watches, report->clusters.count, watch_usec, progress);
    for (size_t i = 0; i < report->clusters.count; i++) {
        if (watches[i].last.count)
            take_rate(&activities[i], &watches[i], watch_usec);
        pids_free(&watches[i].last);
        free(watches[i].arrivals.items);
    }
}

static void measure_as_owner(void *result, const void *cluster)
{
    *(uint64_t *)result = own_tables_measure((pid_t)((const ClusterReport *)cluster)->pid.value);
}

Activity *activities_watch(const Report *report, uint64_t watch_usec, WatchProgress *progress)
{
    size_t total = report->clusters.count, count = 0;
    Activity *activities = must(calloc(total + 1, sizeof *activities));
    AUTO_FREE Child *children = must(calloc(total + 1, sizeof *children));

    /* Another tree's servers are not this machine's processes. */
    if (*tree_root())
        return activities;
    count_new_backends(report, watch_usec, progress, activities);
    for (size_t i = 0; i < total; i++) {
        const ClusterReport *cluster = &report->clusters.items[i];
        Family family = family_measure((pid_t)cluster->pid.value);
        activities[i].touched_pool_bytes = family.touched_pool_bytes;
        if (family.processes)
            children[count++] = (Child){ .owner = family.owner,
                                         .run = measure_as_owner,
                                         .argument = cluster,
                                         .result = &activities[i].own_table_bytes.value,
                                         .result_bytes = sizeof(uint64_t),
                                         .patience_usec = SECONDS(2),
                                         .is_killed_if_late = true };
    }
    children_run(children, count, NO_INHERITANCE);
    FOR_EACH(activity, activities, total)
        activity->own_table_bytes.known = activity->own_table_bytes.value > 0;
    return activities;
}
