/* Rules 10 to 12: whose pages they are, and whether what is said of them is true. */
#include "check/check.h"
#include "history_rules.h"

/* Rule 11 */

/* A copy to try starts on, with no overcommit to help. */
static SimulatedKernel bare_kernel(const World *world)
{
    SimulatedKernel kernel = world->kernel;

    EACH_POOL(p)
        kernel.pools[p].overcommit = 0;
    return kernel;
}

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
        Mapping mapping = server_of(world, cluster)->mapping;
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
                     reserve->pages.value <=
                         unused + used_by_others(world, p) + granted_to(world, CONSUMER_ALLOCATION, p));
        }
}

static void judge_answer(const World *world, const Answer *answer)
{
    const Server *asked = world->turn.asked;
    SimulatedKernel kernel = bare_kernel(world);
    Mapping mapping = asked ? asked->mapping : (Mapping){ 0 };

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
    Findings findings = check_report(report, &(CheckContext){ .config_file = "hugekeep.conf" });

    FOR_EACH_IN(cluster, report->clusters) {
        const Server *server = server_of(world, cluster);
        SimulatedKernel kernel = bare_kernel(world);
        Mapping mapping = server->mapping;

        if (server->removed || server->dormant || record_of(world, server)->released)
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

void rules_after_look(const World *world, const Report *report)
{
    RULE("11: a look wrote something", !world->turn.writes && !world->turn.saves);
    if (world->turn.call != CALL_LOOK)
        return;
    start_all_that_fit(world, report);
    judge_findings(world, report);
    FOR_EACH_IN(answer, report->answers)
        judge_answer(world, answer);
}

void rules_after_plan_and_apply(const World *world, const Turn *planned)
{
    /* A crashed server is planned for whatever the limits, but growth still stops at keep_available. */
    if (any_is_in_doubt(world))
        return;
    EACH_SERVER(server)
        RULE("11: plan and apply disagree",
             planned->lots[index_of(world, server)].covered == lot_of(world, server).covered);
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

/* Rule 10 */

static void judge_stranger(const World *world, const Server *server)
{
    RULE("10: a stranger took over a cluster's record",
         !lot_of(world, server).need.pages && record_of(world, server)->identity.owner.uid != SERVER_UID + 1);
}

static void judge_binding(const World *world)
{
    const Turn *turn = &world->turn;
    Pages own = grant_of(world, turn->asked);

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

/* Rule 12 */

static bool is_unchanged(const World *world, const Server *server)
{
    Need need = lot_of(world, server).need;
    return need.pages && need.pages == server->served.pages && need.pool == server->served.pool;
}

static bool asks_for_more(const World *world, const Server *server)
{
    Need need = lot_of(world, server).need;
    return need.pages > world->turn.promised[index_of(world, server)].in[need.pool];
}

static void judge_neighbours(const World *world, const Server *keeper)
{
    Lot kept_lot = lot_of(world, keeper);

    EACH_SERVER(other)
        if (other->priority > keeper->priority && asks_for_more(world, other))
            return;
    /* Where there is room for a grower that is as large, there is room for the one that has not changed. */
    EACH_SERVER(grower) {
        Lot lot = lot_of(world, grower);
        uint64_t had = world->turn.had[index_of(world, grower)].in[lot.need.pool];
        if (grower == keeper || !asks_for_more(world, grower) || lot.need.pool != kept_lot.need.pool ||
            lot.need.pages < MAX(had, mapped_by(grower, lot.need.pool)) + kept_lot.need.pages)
            continue;
        if (!kept_lot.covered)
            RULE("12: a cluster that has not changed goes without, and a neighbour has grown", !lot.covered);
        if (!lot.covered)
            RULE("12: the one that changed was refused without a reason", lot.reason != REASON_NONE);
    }
}

void rules_for_answers(World *world, const Report *report)
{
    const Turn *turn = &world->turn;

    EACH_SERVER(server) {
        Lot lot = lot_of(world, server);
        if (!turn->killed)
            judge_reason(world, server);
        if (server->removed && server->has_stranger)
            judge_stranger(world, server);
        if (is_attended(turn) && went_smoothly(turn) && is_unchanged(world, server))
            judge_neighbours(world, server);
        if (turn->call == CALL_START && turn->booting && server->served.pages)
            RULE("12: a promise was forgotten at a reboot",
                 turn->promised[index_of(world, server)].in[server->served.pool] >= server->served.pages);
        /* One that starts on a neighbour's pages is covered without being served. */
        bool goes_on = lot.covered && (is_unchanged(world, server) || !server->mapping.pages);
        server->served = goes_on && !turn->killed ? lot.need : (Need){ 0 };
    }
    if (turn->bound_to && went_smoothly(turn))
        judge_binding(world);
    if (turn->call == CALL_RESERVE || turn->call == CALL_ALLOCATE)
        FOR_EACH_IN(answer, report->answers)
            judge_answer(world, answer);
}
