/* From clusters and records to the plan's demands, and from its outcome back to the records. */
#include <limits.h>

#include "keeper/round.h"

static bool is_described(const Cluster *cluster)
{
    const ClusterConfig *config = &cluster->config;
    return config->shared_buffers_bytes || config->options.count || config->postgres ||
           config->data_directory || config->postgresql_conf;
}

Skip cluster_skip(const Round *round, const Cluster *cluster)
{
    const Site *site = &cluster->site;
    const Record *record = cluster->record == NO_RECORD ? NULL : &round->state.records[cluster->record];
    bool is_there =
        site->exists || site->has_conf || site->postponed || site->problem < 0 || (record && record->existed);
    bool is_starting = record && record->until_usec > round->now_usec;

    if (!cluster->ours)
        return SKIPPED_OTHER_USER;
    if (!cluster->config.enabled)
        return SKIPPED_DISABLED;
    if (!is_there && !is_described(cluster) && !focus_is_pointed(round->focus))
        return SKIPPED_NO_CLUSTER;
    if (record && record->released)
        return SKIPPED_RELEASED;
    if (cluster->size.sizing != SIZING_NONE) {
        if (cluster->size.memory.huge_pages == HUGE_PAGES_OFF)
            return SKIPPED_OFF;
        if (cluster->size.memory.sysv)
            return SKIPPED_SYSV;
        if (host_find_pool(&round->host, cluster->size.memory.page_bytes) < 0)
            return SKIPPED_PAGE_SIZE;
    }
    if (site->dormancy != AWAKE && !site->usage.pid && !is_starting)
        return SKIPPED_DORMANT;
    return cluster->size.sizing == SIZING_NONE ? SKIPPED_UNSIZED : WANTS_PAGES;
}

/* The next start's need, whether or not it is to be granted. */
uint64_t cluster_pages(const Round *round, const Cluster *cluster)
{
    const Size *size = &cluster->size;
    int pool = host_find_pool(&round->host, size->memory.page_bytes);

    if (size->sizing == SIZING_NONE || size->memory.huge_pages == HUGE_PAGES_OFF || size->memory.sysv ||
        pool < 0)
        return 0;
    return pages_for(size_add(size->segment_bytes, cluster->config.extension_overhead_bytes),
                     round->host.pools[pool].page_bytes);
}

static bool still_runs(const Record *record)
{
    return record->pid && process_is_postgres(record->pid);
}

/* Its owner's child could not tell whether it runs. */
static bool is_out_of_sight(const Cluster *cluster)
{
    return cluster->site.usage.pid ? !cluster->site.usage.visible
                                   : cluster->site.problem < 0 || cluster->site.postponed;
}

Pages cluster_mapped(const Round *round, const Cluster *cluster)
{
    const Usage *usage = &cluster->site.usage;
    const Record *record = cluster->record == NO_RECORD ? NULL : &round->state.records[cluster->record];
    int pool = host_find_pool(&round->host, usage->page_bytes);
    Pages mapped = { 0 };

    if (!is_out_of_sight(cluster)) {
        if (pool >= 0)
            mapped.in[pool] = pages_for(usage->huge_bytes, usage->page_bytes);
    } else if (record && still_runs(record)) {
        mapped = record->mapped;
    }
    /* Its mappings are hidden, but the kernel tells anyone that it has touched huge pages. */
    if (record && usage->pid && !usage->visible && !memcmp(&mapped, &(Pages){ 0 }, sizeof mapped) &&
        process_touches_huge_pages(usage->pid)) {
        mapped = record->grant;
        pool = host_find_pool(&round->host, cluster->size.memory.page_bytes);
        if (pool >= 0 && !mapped.in[pool])
            mapped.in[pool] = cluster_pages(round, cluster);
    }
    for (size_t p = 0; p < round->host.pool_count; p++)
        mapped.in[p] = MIN(mapped.in[p], pool_in_use(&round->host.pools[p]));
    return mapped;
}

/* It keeps its pages, unless they are needed by what is likely its successor. */
static bool may_be_upgraded(const Cluster *cluster)
{
    return cluster->site.upgrade_role == UPGRADE_SOURCE && !cluster->site.usage.pid;
}

static GrantRule cluster_rule(const Round *round, const Cluster *cluster, Skip skip)
{
    const Usage *usage = &cluster->site.usage;
    bool is_asked = cluster == round->asked;

    /* After a backend crash, all of a running server's pages look free for a moment. */
    if (!(is_asked && round->asked_by_itself) &&
        (usage->pid ? !usage->settled
                    : is_out_of_sight(cluster) && still_runs(&round->state.records[cluster->record])))
        return GRANT_LIVE;
    if (round->releasing)
        return is_asked || !round->asked ? GRANT_REVIEWED : GRANT_PINNED;
    if (skip == SKIPPED_UNSIZED)
        return GRANT_PINNED;
    if (round->mode == PLAN_FULL || (is_asked && round->mode == PLAN_RESERVE))
        return GRANT_REVIEWED;
    if (skip == WANTS_PAGES && may_be_upgraded(cluster) &&
        round->state.records[cluster->record].until_usec <= round->now_usec)
        return GRANT_REVIEWED;
    bool yields = round->mode == PLAN_RESERVE || cluster->site.dormancy == DORMANT_UPGRADED;
    return skip == SKIPPED_DORMANT && yields ? GRANT_SPARE : GRANT_PINNED;
}

static void demand_for_cluster(const Round *round, const Cluster *cluster, Demand *demand)
{
    const Usage *usage = &cluster->site.usage;
    Skip skip = cluster_skip(round, cluster);
    bool is_released = round->releasing && (!round->asked || cluster == round->asked);

    demand->pages = skip == WANTS_PAGES && !is_released ? cluster_pages(round, cluster) : 0;
    demand->pool = demand->pages ? (size_t)host_find_pool(&round->host, cluster->size.memory.page_bytes) : 0;
    demand->mapped = cluster_mapped(round, cluster);
    demand->rule = cluster_rule(round, cluster, skip);
    demand->running = usage->pid != 0;
    demand->starting = round->state.records[cluster->record].until_usec > round->now_usec;
    demand->on_small_pages = usage->settled && !usage->huge_bytes;
    demand->was_refused &= cluster->size.unchanged;
    demand->priority = may_be_upgraded(cluster) ? INT_MIN : cluster->config.priority;
    demand->version = cluster->size.version;
}

/* A [reserve], a loan, or a cluster that was not found again. */
static Demand demand_for_record(const Round *round, const Record *record)
{
    int pool = host_find_pool(&round->host, record->size.memory.page_bytes);
    bool releases_all = round->releasing && !round->asked;
    Demand demand = {
        .kind = record->kind, .name = record->name, .had = record->grant, .rule = GRANT_PINNED
    };

    demand.was_refused = round->reuses_sizes && record->shortfall == SHORT_KERNEL;
    if (record->kind != DEMAND_CLUSTER && pool >= 0 && !releases_all) {
        demand.pool = (size_t)pool;
        demand.pages = pages_for(record->size.segment_bytes, round->host.pools[pool].page_bytes);
    }
    if (releases_all || (round->mode == PLAN_FULL && record->kind != DEMAND_LOAN))
        demand.rule = GRANT_REVIEWED;
    else if (round->mode == PLAN_RESERVE && record->kind == DEMAND_CLUSTER)
        demand.rule = GRANT_SPARE;
    if (record->kind == DEMAND_CLUSTER && still_runs(record))
        for (size_t p = 0; p < round->host.pool_count; p++)
            demand.mapped.in[p] = MIN(record->mapped.in[p], pool_in_use(&round->host.pools[p]));
    return demand;
}

static void gather_demands(Round *round)
{
    Plan *plan = &round->plan;

    free(plan->demands);
    plan->demands = must(calloc(round->state.count + 1, sizeof(Demand)));
    plan->demand_count = round->state.count;
    plan->mode = round->mode;
    plan->host = &round->host;
    plan->policy = &round->keeper->config->policy;
    for (size_t p = 0; p < round->host.pool_count; p++)
        plan->gained.in[p] = size_sub(pool_persistent(&round->host.pools[p]), round->initial.in[p]);
    for (size_t i = 0; i < round->state.count; i++)
        plan->demands[i] = demand_for_record(round, &round->state.records[i]);
    FOR_EACH(cluster, round->clusters, round->cluster_count)
        if (cluster->record != NO_RECORD)
            demand_for_cluster(round, cluster, &plan->demands[cluster->record]);
}

void round_decide(Round *round)
{
    gather_demands(round);
    memcpy(round->plan.ledgers, round->state.ledgers, sizeof round->plan.ledgers);
    plan_make(&round->plan);
    memcpy(round->state.ledgers, round->plan.ledgers, sizeof round->plan.ledgers);
}

/* A loan that has been mapped lives on as a neighbour's pages, which go back once they are unused. */
void round_end_loans(Round *round)
{
    const Request *request = round->request;

    gather_demands(round);
    Pages others = plan_others(&round->plan);
    FOR_EACH(loan, round->state.records, round->state.count) {
        int p = host_find_pool(&round->host, loan->size.memory.page_bytes);
        if (loan->kind != DEMAND_LOAN || p < 0)
            continue;

        uint64_t rise = size_sub(others.in[p], round->state.others.in[p]);
        bool is_replaced =
            loan->pid && request && request->kind == REQUEST_RESERVE && request->pid == loan->pid;
        if (rise < loan->grant.in[p] && loan->until_usec > round->now_usec &&
            (!loan->pid || still_runs(loan)) && !is_replaced)
            continue;
        round->state.others.in[p] += MIN(rise, loan->grant.in[p]);
        round->state.ledgers[p].neighbours += loan->grant.in[p];
        *loan = (Record){ .kind = DEMAND_LOAN };
    }
}

void round_add_loan(Round *round)
{
    const Request *request = round->request;

    round->loan = (int)round->state.count;
    Record *loan = APPEND(round->state.records, round->state.count);
    *loan = (Record){
        .kind = DEMAND_LOAN,
        .owner = { request->uid, request->gid },
        .size = { .segment_bytes = request->size_bytes, .memory.page_bytes = request->page_bytes },
        /* initdb's servers ask for themselves, one after another; `ask` asks for another process. */
        .pid = process_is_postgres(request->pid) ? request->pid : 0,
        .until_usec = round->now_usec + ASKED_USEC,
    };
    PRINT(loan->name, "process %d", request->pid);
}

/* Writes the outcome into the records. Indexes stay valid: the spent ones go when the state is saved. */
void round_commit(Round *round)
{
    for (size_t i = 0; i < round->state.count; i++) {
        Record *record = &round->state.records[i];
        const Demand *demand = &round->plan.demands[i];
        /* A pinned grant that cannot be made good now is still owed. */
        bool is_owed = demand->rule == GRANT_PINNED && round->mode != PLAN_FULL;
        for (size_t p = 0; p < round->host.pool_count; p++)
            record->grant.in[p] = MAX(demand->held.in[p], is_owed ? demand->had.in[p] : 0);
        record->mapped = demand->mapped;
        record->shortfall = demand->shortfall;
    }
    FOR_EACH(cluster, round->clusters, round->cluster_count)
        if (cluster->record != NO_RECORD && (cluster->site.usage.pid || !is_out_of_sight(cluster)))
            round->state.records[cluster->record].pid = cluster->site.usage.pid;
    for (size_t p = 0; p < round->host.pool_count; p++)
        round->state.in_use.in[p] = pool_in_use(&round->host.pools[p]);
    round->state.others = round->plan.others;
}
