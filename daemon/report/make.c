#include "report/make.h"

#include "kernel/kernel.h"
#include "report/parts.h"

static void add_plan_to_pool(PoolReport *report, const Pool *pool, const Plan *plan, size_t p)
{
    const PoolPlan *planned = &plan->pools[p];
    uint64_t held[CONSUMER_ALLOCATION + 1] = { 0 }, needed = 0, shares[NODES_MAX];
    bool all_are_sized = true;

    FOR_EACH_IN(verdict, plan->verdicts) {
        held[verdict_kind(verdict)] += verdict->share.held.in[p];
        if (verdict->pool == p && verdict_kind(verdict) != CONSUMER_ALLOCATION)
            needed = size_add(needed, verdict->need);
        all_are_sized &= !verdict_is_unsized(verdict);
    }
    uint64_t kept = held[CONSUMER_CLUSTER] +
                    MAX(planned->ledger.others + held[CONSUMER_ALLOCATION], held[CONSUMER_RESERVE]);

    report->current = pool_persistent(pool);
    report->target = planned->target;
    report->granted = held[CONSUMER_CLUSTER] + held[CONSUMER_RESERVE];
    report->others = count_if(true, planned->ledger.others);
    report->inherited = count_if(true, planned->ledger.baseline);
    report->needed = count_if(all_are_sized, needed);
    report->idle = count_if(all_are_sized, size_sub(pool->total, kept));
    report->returning = count_if(all_are_sized, MIN(planned->returning, report->idle.value));
    report->uneven = count_if(true, planned->ledger.has_bound_user ? 0 : spread_uneven(pool, plan->nodes));
    report->on_demand =
        count_if(true, MIN(plan->allowances.of[p].found, size_sub(pool->overcommit, pool->surplus)));

    spread_after_moving(pool, plan->nodes, planned->move, planned->target, shares);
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
    gid_t now = (gid_t)report->shm_group.value, clusters = plan->clusters_group;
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
    report_add_consumers(&report, consumers, host, intent, plan);
    report.memory = memory_report(host, &intent->policy);
    FOR_EACH_IN(unit, consumers->units)
        *ADD_TO(report.units) = *unit;
    FOR_EACH_IN(problem, consumers->problems)
        *ADD_TO(report.problems) = *problem;

    SET(report.kernel_release, host->release);
    add_thp(&report, host, plan);
    report.shm_group = gid_in(host->knobs[KNOB_SHM_GROUP]);
    report.shm_group_wanted = gid_in(plan->knobs[KNOB_SHM_GROUP].wanted);
    if (intent->occasion->is_status && !intent->request_count)
        add_groups(&report, intent, plan);

    if (found)
        report_add_made_changes(&report, found, host, intent);
    else
        report_add_planned_changes(&report, host, plan);
    report.warnings = warnings_make(consumers, host, intent, plan, found);
    report_add_answers(&report, host, intent, plan);

    report.alone = intent->alone;
    report.daemon = intent->is_daemon;
    report.observing = intent->is_daemon && intent->policy.observe;
    report.backing_off = intent->backing_off;
    report.awaits_patroni_member = consumers->awaits_cluster;
    report.on_demand_withheld_for = count_unless_zero((uint64_t)plan->allowances.exposed);
    report.repaired = intent->outcome.repaired && plan->occasion.growth == GROW_GENTLY;
    report.pending = plan->is_provisional;
    report.return_usec = plan->return_usec;
    FOR_EACH(allowance, plan->allowances.of, host->pool_count)
        report.has_allowance |= allowance->pages > 0;
    return report;
}
