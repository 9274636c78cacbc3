/* The clusters, reserves and containers of a Report. */
#include "report/parts.h"

static CgroupReport cgroup_report(const CgroupLimit *limit)
{
    if (limit->limit_bytes == UINT64_MAX)
        return (CgroupReport){ 0 };

    CgroupReport report = { .known = true,
                            .limit_bytes = limit->limit_bytes,
                            .used_bytes = limit->used_bytes,
                            .fails_cleanly = limit->fails_cleanly,
                            .is_memory = limit->is_memory,
                            .other_bytes = limit->other_bytes };
    SET(report.file, limit->file);
    return report;
}

/* The pool may grow for it, but it could not use the pages. */
static bool restart_breaks_limit(const Verdict *verdict)
{
    return verdict->consumer->is_imagined && verdict->wants_pages &&
           verdict->now.reason.id == REASON_CGROUP_LIMIT;
}

/* A status tells why it does not fit now, and a plan why it will not. */
static Reason reason_for(const Verdict *verdict, const Intent *intent)
{
    if (!intent->occasion->is_status)
        return restart_breaks_limit(verdict) ? verdict->now.reason : verdict->reason;
    if (!verdict->now.fits)
        return verdict->now.reason;
    return verdict->wants_pages ? explain_doubt(&verdict->size) : verdict->skipped;
}

static void describe_next_start(ClusterReport *report, const Verdict *verdict, const Host *host)
{
    static const ModeReport modes[] = {
        [HUGE_PAGES_OFF] = MODE_OFF, [HUGE_PAGES_TRY] = MODE_TRY, [HUGE_PAGES_ON] = MODE_ON
    };
    const Size *size = &verdict->size;
    bool is_sized = size->sizing != SIZING_NONE;
    bool wants_a_pool = verdict->pages || (verdict_goes_without(verdict) && is_sized);
    /* Its last size says nothing of a config that has been changed and broken since. */
    bool fit_is_stale =
        verdict->now.fits && size->sizing == SIZING_LAST && size->problem.id == REASON_CONFIG_ERROR;
    uint64_t page_bytes = verdict_page_bytes(verdict, host), extra_bytes = verdict->consumer->extra_bytes;

    report->sizing = size->sizing;
    report->sizing_problem = size->problem;
    SET(report->sizing_warning, size->sizing == SIZING_ESTIMATE ? size->warning : "");
    report->huge_pages = is_sized ? modes[size->memory.huge_pages] : MODE_UNKNOWN;
    report->huge_page_size_bytes = count_if(is_sized, size->memory.page_bytes);
    report->shared_buffers_bytes = count_if(is_sized, size->memory.shared_buffers_bytes);
    SET(report->shared_buffers_source, size->place);
    report->max_connections = count_unless_zero(size->max_connections);
    SET(report->largest_rest, size->largest_rest);
    report->extension_bytes = count_if(size->has_extension_bytes, size->extension_bytes);
    report->segment_bytes = count_if(is_sized, size->segment_bytes);
    report->extension_overhead_bytes = extra_bytes;
    report->page_bytes = count_unless_zero(page_bytes);
    report->pages = count_if(verdict->has_pool, verdict->pages);
    report->rounding_bytes = count_if(
        verdict->pages, size_sub(size_mul(verdict->pages, page_bytes), size->segment_bytes + extra_bytes));
    report->next_start_fits = truth_if(wants_a_pool && !fit_is_stale, verdict->now.fits);
    report->lacking_pages = verdict->now.lacking;
    report->next_start_on_demand = verdict->now.on_demand;
    report->fits_after_apply = verdict->covered;
}

static Truth is_on_huge_pages(const Verdict *verdict, const Plan *plan)
{
    const Usage *usage = &verdict->consumer->usage;

    if (usage->huge_bytes && usage->ordinary_bytes)
        return TRUTH_NO;
    if (usage->huge_bytes || (!usage->visible && usage->touches_huge_pages))
        return TRUTH_YES;
    if (usage->settled)
        return TRUTH_NO;
    /* Its mappings are hidden, but too few pages are in use for it to be on them. */
    bool is_hidden = usage->pid && !usage->visible;
    bool cannot_be =
        verdict->has_pool &&
        plan->pools[verdict->pool].ledger.others + verdict->mapped.in[verdict->pool] < verdict->pages;
    return is_hidden && cannot_be ? TRUTH_NO : TRUTH_UNKNOWN;
}

static Backing backing_of(const Usage *usage)
{
    if (usage->huge_bytes)
        return usage->ordinary_bytes ? BACKING_MIXED : BACKING_POOL;
    if (!usage->settled)
        return BACKING_UNKNOWN;
    return usage->is_on_thp ? BACKING_THP : BACKING_SMALL;
}

/* A server that started while shared memory could not be on THP has its segment at any address. */
static bool can_convert(const Usage *usage, const Host *host)
{
    return host->can_collapse && !host_may_refuse_collapse(host) && usage->settled && usage->ordinary_bytes &&
           !usage->is_on_thp && !usage->refuses_thp && usage->ordinary_address % host->thp_bytes == 0;
}

/* For the pages that it is on, or else for those of its next start. */
static CgroupReport cgroup_of_server(const Verdict *verdict, const Host *host)
{
    const Usage *usage = &verdict->consumer->usage;
    int pool = host_find_pool(host, usage->huge_bytes ? usage->page_bytes : verdict->size.memory.page_bytes);

    return usage->pid && pool >= 0 ? cgroup_report(&verdict->consumer->cgroups[pool]) : (CgroupReport){ 0 };
}

static NodesReport nodes_report(const Host *host, const Usage *usage)
{
    if (!usage->pid || !host->pool_count)
        return (NodesReport){ 0 };
    return (NodesReport){ true, usage->nodes & host_nodes(host) };
}

static FellBackReport fell_back_report(const Verdict *verdict)
{
    const FellBack *start = &verdict->record.fell_back;

    if (!verdict_fell_back(verdict))
        return (FellBackReport){ 0 };

    FellBackReport report = { .known = true,
                              .pages = start->pages,
                              .available = count_if(start->id != REASON_NOT_SEEN, start->available),
                              .reason = reason_make(start->id, "", "%s", start->cause) };
    SET(report.time, time_text(start->time_sec).text);
    return report;
}

static ClusterReport cluster_report(const Verdict *verdict, const Host *host, const Intent *intent,
                                    const Plan *plan)
{
    const Consumer *consumer = verdict->consumer;
    const Usage *usage = &consumer->usage;
    ClusterReport report = {
        .version = count_unless_zero(verdict->size.version ? verdict->size.version : consumer->size.version),
        .managed = consumer->is_managed,
        .wants_pages = verdict->wants_pages,
        .due = truth_if(true, verdict->is_due),
        .what_if = consumer->is_imagined,
        .reason = reason_for(verdict, intent),
        .running = truth_if(usage->pid || !consumer->is_unseen, usage->pid),
        .on_huge_pages = is_on_huge_pages(verdict, plan),
        .backing = backing_of(usage),
        .fell_back = fell_back_report(verdict),
        .processes = count_unless_zero(consumer->processes),
        .page_table_bytes = count_unless_zero(consumer->page_table_bytes),
        .can_convert = can_convert(usage, host),
        .pid = count_unless_zero((uint64_t)usage->pid),
        .mapped_page_bytes = count_if(usage->huge_bytes, usage->page_bytes),
        .mapped_pages =
            count_if(usage->settled || usage->huge_bytes, pages_for(usage->huge_bytes, usage->page_bytes)),
        .text_bytes = count_if(usage->visible, usage->text_bytes),
        .text_huge_bytes = count_if(usage->visible, usage->text_huge_bytes),
        .has_passing_options = verdict->size.has_passing_options,
        .nodes = nodes_report(host, usage),
        .cgroup = cgroup_of_server(verdict, host),
    };

    SET(report.name, consumer->identity.name);
    SET(report.data_directory, consumer->identity.data_directory);
    SET(report.restart_command, consumer->restart.command);
    report.restart_asks = consumer->restart.asks;
    describe_next_start(&report, verdict, host);
    /* Of another host, only the memory is known. */
    report.next_start =
        intent->memory_bytes && !verdict->size.start_fails ? NEXT_START_UNKNOWN : verdict->now.next_start;
    report.next_start_fails = report.next_start == NEXT_START_FAILS;
    return report;
}

static ReserveReport reserve_report(const Verdict *verdict, const Host *host, const Intent *intent)
{
    ReserveReport report = {
        .size_bytes = verdict->size.segment_bytes,
        .page_bytes = count_unless_zero(verdict_page_bytes(verdict, host)),
        .pages = count_unless_zero(verdict->pages),
        .granted = intent->occasion->is_status ? verdict->now.fits : verdict->covered,
        .granted_after_apply = verdict->covered,
        .reason = reason_for(verdict, intent),
    };

    SET(report.name, verdict->consumer->identity.name);
    return report;
}

void report_add_consumers(Report *report, const Consumers *consumers, const Host *host, const Intent *intent,
                          const Plan *plan)
{
    FOR_EACH_IN(verdict, plan->verdicts) {
        if (!verdict->consumer || !plan->occasion.serves_needs)
            continue;
        if (verdict->consumer->identity.kind == CONSUMER_CLUSTER)
            *ADD_TO(report->clusters) = cluster_report(verdict, host, intent, plan);
        else
            *ADD_TO(report->reserves) = reserve_report(verdict, host, intent);
        report->is_short |= verdict_goes_without(verdict) || restart_breaks_limit(verdict);
    }
    FOR_EACH_IN(container, consumers->containers) {
        const Usage *usage = &container->usage;
        *ADD_TO(report->containers) = (ContainerReport){
            .pid = (uint64_t)usage->pid,
            .on_huge_pages = usage_is_on_pool(usage),
            .mapped_bytes = count_if(usage->visible, usage->huge_bytes),
            .cgroup = cgroup_report(&container->cgroup),
        };
    }
}
