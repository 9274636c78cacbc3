/* The writes to the kernel that a Report lists, planned or made. */
#include "report/parts.h"

#include "kernel/kernel.h"

Change change_of(const char *path, const char *from, const char *to)
{
    Change change;

    SET(change.path, path);
    SET(change.from, from);
    SET(change.to, to);
    return change;
}

static void add_change(Report *report, const char *path, const char *from, const char *to)
{
    if (text_equal(from, to))
        return;
    *ADD_TO(report->changes) = change_of(path, from, to);
    report->changed = true;
}

static void add_resize(Report *report, const Pool *pool, int node, uint64_t from, uint64_t to)
{
    add_change(report, kernel_pool_path(pool->page_bytes, node).text, MESSAGE("%" PRIu64, from),
               MESSAGE("%" PRIu64, to));
}

void report_add_planned_changes(Report *report, const Host *host, const Plan *plan)
{
    for (Knob knob = 0; knob < KNOB_COUNT; knob++)
        if (plan->knobs[knob].write.text[0])
            add_change(report, kernel_knob_path(knob), host->knobs[knob].text, plan->knobs[knob].write.text);
    for (size_t p = 0; p < host->pool_count; p++) {
        const Pool *pool = &host->pools[p];
        add_resize(report, pool, ALL_NODES, pool_persistent(pool), plan->pools[p].target);
        if (plan->pools[p].move.pages)
            FOR_EACH_IN(node, report->pools.items[p].nodes)
                add_resize(report, pool, (int)node->node, node->total, node->target);
    }
}

void report_add_made_changes(Report *report, const Host *found, const Host *host, const Intent *intent)
{
    const Outcome *outcome = &intent->outcome;

    for (Knob knob = 0; knob < KNOB_COUNT; knob++)
        add_change(report, kernel_knob_path(knob), found->knobs[knob].text, host->knobs[knob].text);
    for (size_t p = 0; p < host->pool_count; p++) {
        const Pool *before = &found->pools[p], *pool = &host->pools[p];
        if (outcome->pools[p].has_moved)
            for (size_t i = 0; i < pool->node_count; i++)
                add_resize(report, pool, (int)pool->nodes[i].id, before->nodes[i].total,
                           pool->nodes[i].total);
        add_resize(report, pool, ALL_NODES, pool_persistent(before), pool_persistent(pool));
        /* The daemon's own allowance comes and goes, and changes nothing that lasts. */
        if (!intent->is_daemon)
            add_change(report, kernel_overcommit_path(pool->page_bytes).text,
                       MESSAGE("%" PRIu64, before->overcommit), MESSAGE("%" PRIu64, pool->overcommit));
    }
}
