/* Rule 11: whether what is said of the pages is true. */
#include "history_rules.h"
#include "tool/check/check.h"

static const Server *server_of(const World *world, const ClusterReport *cluster)
{
    return &world->servers[cluster->name[0] - 'a'];
}

/* With its real need, wherever the keeper could learn that. */
static bool starts(const World *world, SimulatedKernel *kernel, const Server *server)
{
    Need need = server->unsizable || server->unreadable ? lot_of(world, server).need : server->need;
    Mapping mapping;

    return simulated_map(kernel, need.pool, need.pages, &mapping);
}

static bool is_said_to_fit(const ClusterReport *cluster)
{
    return cluster->wants_pages && cluster->next_start_fits == TRUTH_YES;
}

static void start_all_that_fit(const World *world, const Report *report)
{
    SimulatedKernel kernel = bare_kernel(world);

    FOR_EACH_IN(cluster, report->clusters) {
        Mapping mapping = server_of(world, cluster)->process.mapping;
        if (is_said_to_fit(cluster))
            simulated_unmap(&kernel, &mapping);
    }
    FOR_EACH_IN(cluster, report->clusters)
        if (is_said_to_fit(cluster))
            RULE("11: a next start was said to fit, and does not",
                 starts(world, &kernel, server_of(world, cluster)));
    FOR_EACH_IN(reserve, report->reserves)
        EACH_POOL(p) {
            uint64_t unused = simulated_sum(&kernel.pools[p]).total - simulated_in_use(&kernel.pools[p]);
            EACH_SERVER(server)
                unused += server->removed || server->unreadable ? mapped_by(server, p) : 0;
            if (reserve->granted && reserve->page_bytes.value == kernel.pools[p].page_bytes)
                RULE("11: a reserve was said to be there, and is not",
                     reserve->pages.value <= unused + used_by_others(world, p) + allocated_at_most(world, p));
        }
}

static void judge_answer(const World *world, const Answer *answer)
{
    const Server *asked = world->turn.asked;
    SimulatedKernel kernel = bare_kernel(world);
    Mapping mapping = asked ? asked->process.mapping : (Mapping){ 0 };

    if (answer->code < 0)
        return;
    if (!answer->fits) {
        RULE("11: an answer is no, without a reason", answer->reason.id != REASON_NONE);
        return;
    }
    simulated_unmap(&kernel, &mapping);
    EACH_POOL(p)
        if (kernel.pools[p].page_bytes == answer->page_bytes.value)
            RULE("11: an answer is yes, and the kernel says no",
                 simulated_map(&kernel, p, answer->pages.value, &mapping));
}

static bool has_finding_for(const Findings *findings, const Server *server)
{
    FOR_EACH_IN(finding, *findings)
        if (finding->cluster && text_equal(finding->cluster->name, server->name) &&
            finding->severity >= SEVERITY_WARNING)
            return true;
    return false;
}

static void judge_findings(const World *world, const Report *report)
{
    CLEANUP(findings_free)
    Findings findings =
        check_report(report, &(CheckContext){ .config_file = "hugekeep.conf", .is_root = true });

    FOR_EACH_IN(cluster, report->clusters) {
        const Server *server = server_of(world, cluster);
        SimulatedKernel kernel = bare_kernel(world);
        Mapping mapping = server->process.mapping;

        if (server->removed || server->dormant || server->is_released)
            continue;
        simulated_unmap(&kernel, &mapping);
        if (server->unreadable)
            RULE("11: a cluster that cannot be seen was said to run, or not to",
                 cluster->running == TRUTH_UNKNOWN);
        if (server->unreadable || server->unsizable || !starts(world, &kernel, server))
            RULE("11: check is silent about a start that will fail, or may",
                 has_finding_for(&findings, server));
    }
}

static void judge_on_demand(const World *world, const ClusterReport *cluster)
{
    const Server *server = server_of(world, cluster);
    Need need = { lot_of(world, server).need.pool, cluster->pages.value };

    RULE("11: a start was said to fit, and to depend on the allowance",
         cluster->next_start_fits != TRUTH_YES);
    RULE("11: a start was said to get pages on demand, and does not",
         restarts_on(roomy_kernel(world), server, need));
}

/* The forecast is for one start, with all else as it is. */
static void judge_forecast(const World *world, const ClusterReport *cluster)
{
    const Server *server = server_of(world, cluster);
    Need need = { lot_of(world, server).need.pool, cluster->pages.value };

    if (!cluster->next_start || !need.pages || !is_plain(server))
        return;
    if (cluster->next_start == NEXT_START_POOL)
        RULE("11: a start was forecast to be on the pool, and is not",
             restarts_on(bare_kernel(world), server, need));
    /* The kernel takes surplus pages back on their own NUMA nodes, and a status does not know on which nodes
     * a running server's pages are. Its forecast then takes the worse case, as hugekeep-clusters(7) says. */
    else if (!surplus_of(&world->kernel, need.pool) || world->kernel.node_count < 2 ||
             !mapped_by(server, need.pool))
        RULE("11: the forecast is wrong about pages on demand",
             restarts_on(roomy_kernel(world), server, need) == (cluster->next_start == NEXT_START_ON_DEMAND));
}

void answer_rules_after_look(const World *world, const Report *report)
{
    RULE("11: a look wrote something", !world->turn.writes && !world->turn.saves);
    if (world->turn.call != CALL_LOOK)
        return;
    start_all_that_fit(world, report);
    judge_findings(world, report);
    FOR_EACH_IN(cluster, report->clusters) {
        if (cluster->next_start_on_demand)
            judge_on_demand(world, cluster);
        judge_forecast(world, cluster);
    }
    FOR_EACH_IN(answer, report->answers)
        judge_answer(world, answer);
}

void answer_rules_after_plan_and_apply(const World *world, const Turn *planned)
{
    EACH_SERVER(server)
        RULE("11: plan and apply disagree",
             planned->lots[server - world->servers].covered == lot_of(world, server).covered);
}

static void judge_reason(const World *world, const Server *server)
{
    const Turn *turn = &world->turn;
    Lot lot = lot_of(world, server);

    if (server->probe_fails && !server->unsizable && !server->unreadable && lot.need.pages)
        RULE("11: a failed probe left a size that is too small for the new settings",
             lot.need.pool == server->need.pool && lot.need.pages >= server->need.pages);
    if (turn->stopped && is_attended(turn) && !turn->fell_short && !turn->refused && lot.need.pages &&
        !lot.covered)
        RULE("11: a signal or a deadline was told as a lack of memory", lot.reason != REASON_KERNEL_SHORT);
}

static void judge_binding(const World *world)
{
    const Turn *turn = &world->turn;
    Pages own = turn->asked->at_most;

    EACH_POOL(p) {
        const SimulatedPool *pool = &world->kernel.pools[p], *before = &turn->before.pools[p];
        uint64_t added = size_sub(simulated_sum(pool).total, simulated_sum(before).total), elsewhere = 0;
        bool is_fragmented = false;
        for (unsigned n = 0; n < world->kernel.node_count; n++) {
            is_fragmented |= before->nodes[n].reach != UINT64_MAX;
            if (!nodes_have(turn->bound_to, n))
                elsewhere += size_sub(pool->nodes[n].total, before->nodes[n].total);
        }
        if (is_fragmented || world->config.policy.nodes != NODES_ALL || world->kernel.node_count < 2)
            return;
        if (added > own.in[p] + SIMULATED_NODES_MAX && pool->page_bytes < MiB(512))
            RULE("one caller's NUMA binding placed the pages of others", elsewhere > 0);
    }
}

void answer_rules_after_call(const World *world, const Report *report)
{
    const Turn *turn = &world->turn;

    if (turn->killed || !(serves_needs(turn) || turn->call == CALL_BORROW))
        return;
    EACH_SERVER(server)
        judge_reason(world, server);
    if (turn->bound_to && went_smoothly(turn))
        judge_binding(world);
    if (!turn->raced)
        FOR_EACH_IN(answer, report->answers)
            judge_answer(world, answer);
}
