#include "report/make.h"

#include "kernel/kernel.h"
#include "plan/explain.h"
#include "plan/spread.h"
#include "report/warnings.h"

static Count count_unless_zero(uint64_t value)
{
    return count_if(value != 0, value);
}

static uint64_t page_bytes_of(const Verdict *verdict, const Host *host)
{
    return verdict->pool >= 0 ? host->pools[verdict->pool].page_bytes : verdict->size.memory.page_bytes;
}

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
    if (intent->occasion != OCCASION_LOOK)
        return restart_breaks_limit(verdict) ? verdict->now.reason : verdict->reason;
    if (!verdict->now.fits)
        return verdict->now.reason;
    return verdict->wants_pages ? explain_doubt(&verdict->size) : verdict->skipped;
}

/* With huge_pages = on there is no fallback, and PostgreSQL refuses that with a System V segment. */
static bool next_start_fails(const Verdict *verdict)
{
    const Size *size = &verdict->size;
    return verdict->is_due &&
           (size->start_fails || (size->memory.sysv && size->memory.huge_pages == HUGE_PAGES_ON));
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
    uint64_t page_bytes = page_bytes_of(verdict, host), extra_bytes = verdict->consumer->extra_bytes;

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
    report->pages = count_if(verdict->pool >= 0, verdict->pages);
    report->rounding_bytes = count_if(
        verdict->pages, size_sub(size_mul(verdict->pages, page_bytes), size->segment_bytes + extra_bytes));
    report->next_start_fails = next_start_fails(verdict);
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
    bool cannot_be = verdict->pool >= 0 &&
                     plan->pools[verdict->pool].others + verdict->mapped.in[verdict->pool] < verdict->pages;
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
    NodesReport report = { .known = usage->pid && host->pool_count };

    FOR_EACH(node, host->pools[0].nodes, report.known ? host->pools[0].node_count : 0)
        report.nodes |= usage->nodes & UINT64_C(1) << node->id;
    return report;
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
    describe_next_start(&report, verdict, host);
    return report;
}

static ReserveReport reserve_report(const Verdict *verdict, const Host *host, const Intent *intent)
{
    ReserveReport report = {
        .size_bytes = verdict->size.segment_bytes,
        .page_bytes = count_unless_zero(page_bytes_of(verdict, host)),
        .pages = count_unless_zero(verdict->pages),
        .granted = intent->occasion == OCCASION_LOOK ? verdict->now.fits : verdict->covered,
        .granted_after_apply = verdict->covered,
        .reason = reason_for(verdict, intent),
    };

    SET(report.name, verdict->consumer->identity.name);
    return report;
}

static void add_consumers(Report *report, const Consumers *consumers, const Host *host, const Intent *intent,
                          const Plan *plan)
{
    FOR_EACH(verdict, plan->verdicts.items, plan->mandate.serves_needs ? consumers->count : 0) {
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

static void add_plan_to_pool(PoolReport *report, const Pool *pool, const Plan *plan, size_t p)
{
    const PoolPlan *planned = &plan->pools[p];
    uint64_t held[CONSUMER_ALLOCATION + 1] = { 0 }, needed = 0, shares[NODES_MAX];
    bool all_are_sized = true;

    for (size_t i = 0; i < plan->verdicts.count; i++) {
        const Verdict *verdict = &plan->verdicts.items[i];
        const Demand *demand = &plan->demands[i];
        held[demand->kind] += demand->held.in[p];
        if (demand->pool == p && demand->kind != CONSUMER_ALLOCATION)
            needed = size_add(needed, demand->pages);
        all_are_sized &= !verdict->is_due || verdict->size.sizing != SIZING_NONE;
    }
    uint64_t kept =
        held[CONSUMER_CLUSTER] + MAX(planned->others + held[CONSUMER_ALLOCATION], held[CONSUMER_RESERVE]);

    report->current = pool_persistent(pool);
    report->target = planned->target;
    report->granted = held[CONSUMER_CLUSTER] + held[CONSUMER_RESERVE];
    report->others = count_if(true, planned->others);
    report->inherited = count_if(true, planned->ledger.baseline);
    report->needed = count_if(all_are_sized, needed);
    report->idle = count_if(all_are_sized, size_sub(pool->total, kept));
    report->on_demand =
        count_if(true, MIN(plan->allowances.of[p].found, size_sub(pool->overcommit, pool->surplus)));

    spread_after_moving(pool, plan->nodes, planned->misplaced, planned->target, shares);
    for (size_t i = 0; i < pool->node_count; i++) {
        report->nodes.items[i].current = size_sub(pool->nodes[i].total, pool->nodes[i].surplus);
        report->nodes.items[i].target = shares[i];
    }
}

static Count gid_in(KnobValue value)
{
    return count_if(value.text[0], strtoull(value.text, NULL, 10));
}

/* Looking groups up may ask a directory service, so only a status does. */
static void add_groups(Report *report, const Intent *intent, const Plan *plan)
{
    const char *setting = intent->policy.shm_group;
    gid_t now = (gid_t)report->shm_group.value, clusters = knobs_clusters_group(&plan->verdicts);
    bool is_auto = text_equal(setting, "auto");
    Count configured = gid_in(intent->configured_gid);

    SET(report->shm_group_name, group_name(now).text);
    bool exists =
        configured.known && (configured.value == clusters || group_name((gid_t)configured.value).text[0]);
    if (!is_auto && !text_equal(setting, "keep") && !exists)
        SET(report->shm_group_missing, setting);
    report->shm_group_foreign = is_auto && now && now != clusters && !report->shm_group_wanted.known;
    SET(report->clusters_group, clusters ? group_name(clusters).text : "");
    if (clusters && !report->clusters_group[0])
        PRINT(report->clusters_group, "%u", clusters);
}

static Change change_of(const char *path, const char *from, const char *to)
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

static void add_thp(Report *report, const Host *host, const Plan *plan)
{
    SET(report->thp, host->knobs[KNOB_THP].text);
    SET(report->thp_wanted, plan->knobs[KNOB_THP].wanted.text);
    SET(report->thp_shmem, host_thp_mode(host, KNOB_THP_SHMEM));
    SET(report->thp_shmem_wanted, plan->knobs[KNOB_THP_SHMEM].wanted.text);
    for (Knob knob = 0; knob < KNOB_COUNT; knob++)
        if (plan->knobs[knob].is_overridden)
            *ADD_TO(report->thp_overrides) = change_of(kernel_override_path(knob, host->thp_bytes).text,
                                                       host->overrides[knob].text, "inherit");
}

static void add_resize(Report *report, const Pool *pool, int node, uint64_t from, uint64_t to)
{
    add_change(report, kernel_pool_path(pool->page_bytes, node).text, PATH("%" PRIu64, from),
               PATH("%" PRIu64, to));
}

static void add_planned_changes(Report *report, const Host *host, const Plan *plan)
{
    for (Knob knob = 0; knob < KNOB_COUNT; knob++)
        if (plan->knobs[knob].write.text[0])
            add_change(report, kernel_knob_path(knob), host->knobs[knob].text, plan->knobs[knob].write.text);
    for (size_t p = 0; p < host->pool_count; p++) {
        const Pool *pool = &host->pools[p];
        add_resize(report, pool, ALL_NODES, pool_persistent(pool), plan->pools[p].target);
        FOR_EACH(node, report->pools.items[p].nodes.items, plan->pools[p].misplaced ? pool->node_count : 0)
            add_resize(report, pool, (int)node->node, node->total, node->target);
    }
}

static void add_made_changes(Report *report, const Host *found, const Host *host, const Intent *intent)
{
    const Outcome *outcome = &intent->outcome;

    for (Knob knob = 0; knob < KNOB_COUNT; knob++)
        add_change(report, kernel_knob_path(knob), found->knobs[knob].text, host->knobs[knob].text);
    for (size_t p = 0; p < host->pool_count; p++) {
        const Pool *before = &found->pools[p], *pool = &host->pools[p];
        for (size_t i = 0; i < pool->node_count && outcome->pools[p].has_moved; i++)
            add_resize(report, pool, (int)pool->nodes[i].id, before->nodes[i].total, pool->nodes[i].total);
        add_resize(report, pool, ALL_NODES, pool_persistent(before), pool_persistent(pool));
        /* The daemon's own allowance comes and goes, and changes nothing that lasts. */
        if (!intent->is_daemon)
            add_change(report, kernel_overcommit_path(pool->page_bytes).text,
                       PATH("%" PRIu64, before->overcommit), PATH("%" PRIu64, pool->overcommit));
    }
}

Answer answer_for_size(const Host *host, const Request *request, Fit fit)
{
    int pool = host_find_pool(host, request->page_bytes);
    uint64_t page_bytes = pool >= 0 ? host->pools[pool].page_bytes : request->page_bytes;

    return (Answer){ .fits = fit.fits,
                     .pages = count_if(pool >= 0, pages_for(request->size_bytes, page_bytes)),
                     .page_bytes = count_unless_zero(page_bytes),
                     .available = fit.available,
                     .unclaimed = fit.unclaimed,
                     .reason = fit.reason };
}

static Answer answer_for_cluster(const Host *host, const Verdict *verdict, Fit fit)
{
    bool has_pool = verdict->pool >= 0;
    Reason doubt = verdict->size.sizing == SIZING_NONE ? (Reason){ 0 } : explain_doubt(&verdict->size);
    Answer answer = { .fits = fit.fits,
                      .on_demand = fit.on_demand,
                      .granted =
                          has_pool && verdict->pages && verdict->grant.in[verdict->pool] >= verdict->pages,
                      .pages = count_if(has_pool, verdict->pages),
                      .page_bytes = count_if(has_pool, page_bytes_of(verdict, host)),
                      .available = fit.available,
                      .unclaimed = fit.unclaimed,
                      .reason = fit.reason,
                      .sizing = verdict->size.sizing };

    SET(answer.warning, reason_text(&doubt).text);
    return answer;
}

static void add_answers(Report *report, const Host *host, const Intent *intent, const Plan *plan)
{
    for (size_t r = 0; r < intent->request_count; r++) {
        const Reply *reply = &plan->replies[r];
        Answer *answer = ADD_TO(report->answers);
        if (reply->code < 0)
            *answer = (Answer){ .code = reply->code, .error = reply->error };
        else if (reply->cluster)
            *answer = answer_for_cluster(host, reply->cluster, reply->fit);
        else
            *answer = answer_for_size(host, &intent->requests[r], reply->fit);
        answer->granted |= !reply->cluster && answer->fits && occasion_writes(intent->occasion);
    }
}

Report report_of_refusals(const Match *matches, size_t count)
{
    Report report = { 0 };

    FOR_EACH(match, matches, count)
        *ADD_TO(report.answers) = (Answer){ .code = match->code, .error = match->error };
    return report;
}

static MemoryReport memory_report(const Host *host, const Policy *policy)
{
    return (MemoryReport){
        .total_bytes = host->memory_bytes,
        .available_bytes = host->available_bytes,
        .max_memory_bytes = amount_bytes(policy->max_memory, host->memory_bytes),
        .keep_available_bytes = amount_bytes(policy->keep_available, host->memory_bytes),
        .commit_limit_bytes = count_if(host->strict_overcommit, host->commit_limit_bytes),
        .committed_bytes = count_if(host->strict_overcommit, host->committed_bytes),
    };
}

Report report_make(const Consumers *consumers, const Host *host, const Intent *intent, const Plan *plan,
                   const Host *found)
{
    Report report = report_of_pools(host);

    for (size_t p = 0; p < host->pool_count; p++)
        add_plan_to_pool(&report.pools.items[p], &host->pools[p], plan, p);
    add_consumers(&report, consumers, host, intent, plan);
    report.memory = memory_report(host, &intent->policy);
    FOR_EACH_IN(unit, consumers->units)
        *ADD_TO(report.units) = *unit;
    FOR_EACH_IN(problem, consumers->problems)
        *ADD_TO(report.problems) = *problem;

    SET(report.kernel_release, host->release);
    add_thp(&report, host, plan);
    report.shm_group = gid_in(host->knobs[KNOB_SHM_GROUP]);
    report.shm_group_wanted = gid_in(plan->knobs[KNOB_SHM_GROUP].wanted);
    if (intent->occasion == OCCASION_LOOK && !intent->request_count)
        add_groups(&report, intent, plan);

    if (found)
        add_made_changes(&report, found, host, intent);
    else
        add_planned_changes(&report, host, plan);
    report.warnings = warnings_make(consumers, host, intent, plan, found);
    add_answers(&report, host, intent, plan);

    report.alone = intent->alone;
    report.daemon = intent->is_daemon;
    report.backing_off = intent->backing_off;
    report.on_demand_withheld_for = count_unless_zero((uint64_t)plan->allowances.exposed);
    report.repaired = intent->outcome.repaired && plan->mandate.growth == GROW_GENTLY;
    report.pending = plan->is_provisional;
    return report;
}
