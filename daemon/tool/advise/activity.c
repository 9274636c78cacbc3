#include "tool/advise/activity.h"

#include "base/clock.h"
#include "child/child.h"
#include "kernel/proc.h"
#include "tool/advise/own_tables.h"

/* No file counts a postmaster's forks. A backend lives for some milliseconds at least, so polling sees it. */
#define WATCH_USEC MSEC(300)
#define POLL_USEC MSEC(1)
#define MINUTE_USEC SECONDS(60)
#define LEAST_SEEN 3 /* fewer in so short a watch may be chance */

typedef struct {
    pid_t postmaster;
    Pids last;
    uint64_t seen_new;
} Watch;

static bool was_there(const Pids *last, pid_t pid)
{
    for (size_t i = last->count; i-- > 0;)
        if (last->items[i] == pid)
            return true;
    return false;
}

/* New children are at the end of the list. */
static void poll_once(Watch *watch)
{
    Pids now = process_children(watch->postmaster);

    for (size_t i = now.count; i-- > 0 && !was_there(&watch->last, now.items[i]);)
        watch->seen_new++;
    pids_free(&watch->last);
    watch->last = now;
}

/* Those that came with the server's start are no new backends. */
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

static void count_new_backends(const Report *report, Activity *activities)
{
    AUTO_FREE Watch *watches = must(calloc(report->clusters.count + 1, sizeof *watches));
    uint64_t began_usec = now_usec();
    bool any_runs = false;

    for (size_t i = 0; i < report->clusters.count; i++) {
        watches[i].postmaster = (pid_t)report->clusters.items[i].pid.value;
        watches[i].last = process_children(watches[i].postmaster);
        any_runs |= watches[i].last.count > 0;
    }
    while (any_runs && now_usec() < began_usec + WATCH_USEC) {
        usleep(POLL_USEC);
        FOR_EACH(watch, watches, report->clusters.count)
            if (watch->last.count)
                poll_once(watch);
    }

    uint64_t watched_usec = now_usec() - began_usec + 1;
    for (size_t i = 0; i < report->clusters.count; i++) {
        Watch *watch = &watches[i];
        uint64_t by_watch = watch->seen_new >= LEAST_SEEN ? watch->seen_new * MINUTE_USEC / watched_usec : 0;
        uint64_t by_age = count_young(watch);
        activities[i].new_backends_a_minute = count_if(watch->last.count, MAX(by_watch, by_age));
        pids_free(&watch->last);
    }
}

static void measure_as_owner(void *result, const void *cluster)
{
    *(uint64_t *)result = own_tables_measure((pid_t)((const ClusterReport *)cluster)->pid.value);
}

Activity *activities_watch(const Report *report)
{
    size_t total = report->clusters.count, count = 0;
    Activity *activities = must(calloc(total + 1, sizeof *activities));
    AUTO_FREE Child *children = must(calloc(total + 1, sizeof *children));

    /* Another tree's servers are not this machine's processes. */
    if (*tree_root())
        return activities;
    count_new_backends(report, activities);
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
    children_run(children, count, (Inheritance){ -1, -1 });
    FOR_EACH(activity, activities, total)
        activity->own_table_bytes.known = activity->own_table_bytes.value > 0;
    return activities;
}
