/* Each command as a prefix of the one line: begin, gather, decide, enact, report. */
#include "base/cgroup.h"
#include "base/file.h"
#include "keeper/lock.h"
#include "keeper/round.h"
#include "kernel/mounts.h"

#define LOCK_WAIT_USEC SECONDS(60)
#define GROWTH_USEC SECONDS(80) /* leaves time to give back and report within the unit's 90 s */
#define LOANS_A_USER_MAX 32

static void round_free(Round *round)
{
    state_free(&round->state);
    free(round->clusters);
    free(round->contained);
    free(round->plan.demands);
    free(round->changes);
    words_free(&round->warnings);
    words_free(&round->errors);
}

/* What was not found again, and holds no pages, is forgotten. */
static int save_state(Round *round, bool is_final, Error *error)
{
    AUTO_FREE bool *is_found = must(calloc(round->state.count + 1, sizeof *is_found));
    CLEANUP(state_free) State kept = round->state;

    FOR_EACH(cluster, round->clusters, round->cluster_count)
        if (cluster->record != NO_RECORD)
            is_found[cluster->record] = true;
    kept.records = NULL;
    kept.count = 0;
    for (size_t i = 0; i < round->state.count; i++) {
        const Record *record = &round->state.records[i];
        if (is_found[i] || memcmp(&record->grant, &(Pages){ 0 }, sizeof(Pages)) != 0 ||
            (record->kind == DEMAND_RESERVE && record->size.segment_bytes))
            *APPEND(kept.records, kept.count) = *record;
    }
    return state_save(&round->keeper->places, &round->host, &kept, is_final ? &round->warnings : NULL, error);
}

static PlanMode unattended_mode(const Keeper *keeper)
{
    return !keeper->config->follow ? PLAN_WATCH : keeper->backing_off ? PLAN_PROTECT : PLAN_GENTLE;
}

static bool no_cluster_has_started(const State *state)
{
    AUTO_FREE Postmaster *postmasters = NULL;
    size_t count = postmasters_find(&postmasters);

    FOR_EACH(postmaster, postmasters, count)
        if (!postmaster->in_container)
            return false;
    FOR_EACH(record, state->records, state->count)
        if (record->ran)
            return false;
    return true;
}

/* The configured nodes that exist, narrowed to those of the one who asks. */
static void choose_nodes(Round *round)
{
    const Config *config = round->keeper->config;
    const Request *request = round->request;
    NodeSet present = 0;

    FOR_EACH(node, round->host.pools[0].nodes, round->host.pools[0].node_count)
        present |= UINT64_C(1) << node->id;
    round->nodes = config->policy.nodes & present ? config->policy.nodes : NODES_ALL;
    if (present && config->policy.nodes != NODES_ALL && config->policy.nodes & ~present)
        words_add_format(&round->warnings, "%s: nodes: this host has no memory on node %d; using %s",
                         config->nodes_place, __builtin_ctzll(config->policy.nodes & ~present),
                         round->nodes == NODES_ALL ? "all nodes" : "the others");
    if (!request || request->kind != REQUEST_RESERVE || (round->asked && round->asked->site.usage.settled))
        return;

    NodeSet callers = process_nodes(request->pid) & (request->nodes ? request->nodes : NODES_ALL);
    if (round->nodes & callers & present)
        round->nodes &= callers;
}

static int begin(Round *round, Error *error)
{
    round->observe = round_observe;
    round->save = save_state;
    round->loan = NO_RECORD;
    round->now_usec = now_usec();

    int r = kernel_read_host(round->keeper->kernel, &round->host, error);
    if (r == 0 && !focus_is_pointed(round->focus))
        state_load(&round->keeper->places, &round->host, &round->state, &round->warnings);
    return r;
}

static int gather(Round *round, Error *error)
{
    int r = round_survey(round, error);
    if (r < 0)
        return r;

    const Request *request = round->request;
    if (round->asked && request->kind == REQUEST_RESERVE && request->uid != 0 && request->uid != geteuid() &&
        request->uid != round->asked->owner.uid)
        return error_set(error, -EPERM, "%s is not a cluster of %s's", round->asked->name,
                         owner_name(request->uid).text);

    round_recall(round);
    if (!round->releasing)
        round_size(round);
    r = round_observe(round, error);
    for (size_t p = 0; p < round->host.pool_count; p++)
        round->initial.in[p] = pool_persistent(&round->host.pools[p]);
    choose_nodes(round);
    round_end_loans(round);
    return r;
}

static int enact(Round *round, Aftermath *ret_aftermath, Error *error)
{
    round->deadline_usec = now_usec() + GROWTH_USEC;
    int r = round_enact(round, error);
    if (r < 0 || !ret_aftermath)
        return r;

    *ret_aftermath = (Aftermath){ .repaired = round->repaired && round->mode == PLAN_GENTLE };
    FOR_EACH(demand, round->plan.demands, round->plan.demand_count)
        ret_aftermath->pending |= (demand->kind == DEMAND_LOAN && demand->pages) ||
                                  demand->shortfall == SHORT_HEADROOM ||
                                  demand->shortfall == SHORT_KEEP_AVAILABLE;
    FOR_EACH(cluster, round->clusters, round->cluster_count)
        ret_aftermath->pending |=
            cluster->site.postponed || (cluster->site.usage.visible && !cluster->site.usage.settled);
    FOR_EACH(record, round->state.records, round->state.count)
        ret_aftermath->pending |= record->retry_usec != 0;
    return 0;
}

/* That much memory, all of it free, and empty pools of this kernel's sizes. */
static void pretend_memory(Round *round, uint64_t memory_bytes)
{
    Host *host = &round->host;

    host->memory_bytes = host->available_bytes = memory_bytes;
    host->strict_overcommit = false;
    FOR_EACH(pool, host->pools, host->pool_count) {
        pool->total = pool->free = pool->reserved = pool->surplus = 0;
        FOR_EACH(node, pool->nodes, pool->node_count)
            *node = (PoolNode){ .id = node->id };
    }
    round->initial = (Pages){ 0 };
    FOR_EACH(record, round->state.records, round->state.count)
        record->grant = (Pages){ 0 };
}

int keeper_plan(const Keeper *keeper, const Focus *focus, json_t **ret, Error *error)
{
    CLEANUP(round_free) Round round = { .keeper = keeper, .focus = focus, .mode = PLAN_FULL };

    int r = begin(&round, error);
    if (r == 0)
        r = gather(&round, error);
    if (r < 0)
        return r;
    if (focus->memory_bytes)
        pretend_memory(&round, focus->memory_bytes);
    round_decide(&round);
    round_add_warnings(&round);

    for (Knob knob = 0; knob < KNOB_COUNT; knob++) {
        KnobValue wanted = knob_wanted(&round, knob);
        if (wanted.text[0] && !text_equal(wanted.text, round.host.knobs[knob].text))
            round_add_change(&round, kernel_knob_path(knob), round.host.knobs[knob].text, wanted.text);
    }
    for (size_t p = 0; p < round.host.pool_count; p++)
        round_add_pool_change(&round, p, round.plan.target.in[p]);
    *ret = round_report(&round);
    return 0;
}

int keeper_apply(const Keeper *keeper, ApplyCause cause, Aftermath *ret_aftermath, json_t **ret, Error *error)
{
    CLEANUP(round_free)
    Round round = { .keeper = keeper, .reuses_sizes = cause == APPLY_FOLLOW, .retries_probes = true };
    AUTO_CLOSE int lock_fd =
        lock_writers(keeper->places.runtime_directory, now_usec() + LOCK_WAIT_USEC, error);

    int r = lock_fd < 0 ? lock_fd : begin(&round, error);
    if (r < 0)
        return r;
    round.booting = cause != APPLY_FOLLOW && no_cluster_has_started(&round.state);
    round.skips_late_paths = round.booting && cause == APPLY_STARTUP;
    round.mode = cause == APPLY_ASKED     ? PLAN_FULL
                 : cause == APPLY_STARTUP ? PLAN_GENTLE
                                          : unattended_mode(keeper);
    r = gather(&round, error);
    if (r < 0)
        return r;

    /* Only the survey can tell that a stopped cluster has run since the kernel started. */
    if (round.booting)
        round.mode = PLAN_FULL;
    r = enact(&round, ret_aftermath, error);
    if (r < 0)
        return r;
    if (cause != APPLY_FOLLOW && !keeper->config_error)
        last_good_save(&keeper->places, keeper->config);
    *ret = round_report(&round);
    return 0;
}

int keeper_release(const Keeper *keeper, const char *only_cluster, json_t **ret, Error *error)
{
    Request request = { .kind = REQUEST_APPLY };
    CLEANUP(round_free)
    Round round = {
        .keeper = keeper, .mode = PLAN_WATCH, .releasing = true, .request = only_cluster ? &request : NULL
    };

    AUTO_CLOSE int daemon_fd = only_cluster ? -1 : lock_daemon(keeper->places.runtime_directory, error);
    if (daemon_fd == -EBUSY)
        return error_set(
            error, -EBUSY,
            "%s and would take the pages again; stop it first, or release one cluster with --cluster",
            error->text);
    if (daemon_fd < 0 && !only_cluster)
        return daemon_fd;

    SET(request.cluster, only_cluster);
    AUTO_CLOSE int lock_fd =
        lock_writers(keeper->places.runtime_directory, now_usec() + LOCK_WAIT_USEC, error);
    int r = lock_fd < 0 ? lock_fd : begin(&round, error);
    if (r == 0)
        r = gather(&round, error);
    if (r < 0)
        return r;

    if (round.asked && round.asked->record != NO_RECORD) {
        Record *record = &round.state.records[round.asked->record];
        record->ran = record->ran_last_boot = record->existed = false;
        record->size = (Size){ 0 };
        record->until_usec = 0;
        record->released = true;
    }
    FOR_EACH(cluster, round.clusters, round.cluster_count)
        if (cluster->site.usage.huge_bytes && cluster->record != NO_RECORD &&
            (!round.asked || cluster == round.asked))
            words_add_format(
                &round.warnings,
                "%s is running on %s of huge pages, which stay; release again once it has stopped",
                cluster->name, SIZE(cluster->site.usage.huge_bytes));
    r = enact(&round, NULL, error);
    if (r == 0)
        *ret = round_report(&round);
    return r;
}

/* Looks without the lock, since the state files are replaced whole. */
static int look(Round *round, Error *error)
{
    round->mode = round->keeper->is_daemon ? unattended_mode(round->keeper) : PLAN_RESERVE;
    round->reuses_sizes = true;
    int r = begin(round, error);
    if (r == 0)
        r = gather(round, error);
    if (r < 0)
        return r;

    round_decide(round);
    for (size_t i = 0; i < round->state.count; i++)
        round->state.records[i].mapped = round->plan.demands[i].mapped;
    return 0;
}

int keeper_status(const Keeper *keeper, json_t **ret, Error *error)
{
    CLEANUP(round_free) Round round = { .keeper = keeper };

    int r = look(&round, error);
    if (r < 0)
        return r;
    round_add_warnings(&round);
    *ret = round_status(&round);
    return 0;
}

static json_t *answer(const Round *round, const Reason *refusal)
{
    return round->asked ? answer_for_cluster(round, round->asked)
                        : answer_for_size(&round->host, &round->state, round->request, refusal);
}

int keeper_ask(const Keeper *keeper, const Request *request, json_t **ret, Error *error)
{
    CLEANUP(round_free) Round round = { .keeper = keeper, .request = request };

    int r = look(&round, error);
    if (r == 0)
        *ret = answer(&round, NULL);
    return r;
}

static int add_loan(Round *round, Error *error)
{
    const Request *request = round->request;
    int pool = host_find_pool(&round->host, request->page_bytes);
    size_t loans = 0;

    FOR_EACH(record, round->state.records, round->state.count)
        loans += record->kind == DEMAND_LOAN && record->until_usec && record->owner.uid == request->uid;
    if (loans >= LOANS_A_USER_MAX)
        return error_set(error, -EBUSY,
                         "%s has %zu reservations that are not mapped yet; they end after 60 s",
                         owner_name(request->uid).text, loans);

    /* Pages that the caller's cgroup forbids would serve no one. */
    if (pool >= 0 &&
        request->size_bytes <=
            cgroup_limit(tree_root(), request->pid, round->host.pools[pool].page_bytes).room_bytes)
        round_add_loan(round);
    return 0;
}

int keeper_reserve(const Keeper *keeper, const Request *request, Aftermath *ret_aftermath, json_t **ret,
                   Error *error)
{
    CLEANUP(round_free)
    Round round = { .keeper = keeper, .request = request, .mode = PLAN_RESERVE, .reuses_sizes = true };

    if (!may_reserve(keeper->config, request->uid))
        return error_set(
            error, -EPERM,
            "%s may not reserve: only root, [discovery] users and the owners of configured clusters may",
            owner_name(request->uid).text);
    AUTO_CLOSE int lock_fd =
        lock_writers(keeper->places.runtime_directory, now_usec() + LOCK_WAIT_USEC, error);
    int r = lock_fd < 0 ? lock_fd : begin(&round, error);
    if (r == 0)
        r = gather(&round, error);
    if (r == 0 && !round.asked)
        r = add_loan(&round, error);
    if (r < 0)
        return r;

    if (round.asked && round.asked->record != NO_RECORD) {
        round.state.records[round.asked->record].until_usec = round.now_usec + ASKED_USEC;
        round.state.records[round.asked->record].released = false;
    }
    r = enact(&round, ret_aftermath, error);
    if (r < 0)
        return r;

    Reason refusal = { 0 };
    if (round.loan != NO_RECORD)
        refusal = shortfall_reason(&round, &round.plan.demands[round.loan],
                                   round.plan.demands[round.loan].shortfall, "Ask for less");
    *ret = answer(&round, &refusal);
    return 0;
}

uint64_t keeper_fingerprint(Kernel *kernel)
{
    AUTO_FREE Postmaster *postmasters = NULL;
    size_t count = postmasters_find(&postmasters);
    uint64_t hash = mounts_fingerprint();
    Host host;

    FOR_EACH(postmaster, postmasters, count)
        hash = hash_bytes(hash, &postmaster->pid, sizeof postmaster->pid);
    if (kernel_read_host(kernel, &host, NULL) < 0)
        return hash;
    FOR_EACH(pool, host.pools, host.pool_count) {
        const uint64_t counts[] = { pool_persistent(pool), pool_in_use(pool) };
        hash = hash_bytes(hash, counts, sizeof counts);
    }
    FOR_EACH(knob, host.knobs, KNOB_COUNT)
        hash = hash_text(hash, knob->text);
    return hash;
}
