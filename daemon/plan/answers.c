/* What each consumer and each caller is told: whether it fits now, and the one reason why not. `status`,
 * `check`, `ask` and Reserve all get their answer here. */
#include "plan/plan.h"
#include "plan/steps.h"

/* Who is covered by the pools as they are. */
typedef struct {
    const Conditions *conditions;
    const Verdicts *verdicts;
    Cover *now;
    Cover *on_demand; /* with all that the kernel may add during a start */
} Views;

static Cover *cover_now(const Verdicts *verdicts, const Conditions *conditions, bool on_demand)
{
    CoverQuery query = { .counts_dormant = on_demand };

    for (size_t p = 0; p < conditions->host->pool_count; p++) {
        const Pool *pool = &conditions->host->pools[p];
        query.sizes.in[p] = size_add(pool_persistent(pool), on_demand ? pool->overcommit : 0);
    }
    return fit_cover(verdicts, conditions, query);
}

static bool is_held_back(ReasonId shortfall)
{
    return shortfall == REASON_HELD_BACK_FOR_MEMORY || shortfall == REASON_HELD_BACK_WHILE_RUNNING ||
           shortfall == REASON_PAGES_TAKEN || shortfall == REASON_NOT_FOLLOWING;
}

/* Whether the pool's last growth for this consumer fell short, and the need has not changed since. If so,
 * that failure is what the consumer is told as the cause of its shortfall, until a growth is tried again. */
static bool last_growth_fell_short(const Verdict *verdict)
{
    ReasonId last = verdict->record.shortfall;

    return verdict_has_same_need(verdict) &&
           (last == REASON_KERNEL_SHORT || last == REASON_INTERRUPTED || last == REASON_DEADLINE);
}

/* Why the pool is short for a consumer now. If an `apply` would be refused too, that cause is the one to
 * give, since it has to be removed first. */
static Reason explain_short_pool(const Views *views, const Verdict *verdict, const Reason *plain)
{
    if (!verdict->wants_pages)
        return verdict->skipped;
    if (verdict->share.shortfall != REASON_NONE)
        return verdict->reason;
    if (last_growth_fell_short(verdict))
        return explain_shortfall(views->conditions, views->verdicts, verdict,
                                 &(Share){ verdict->record.grant, .shortfall = verdict->record.shortfall });
    if (is_held_back(verdict->unattended.shortfall))
        return explain_shortfall(views->conditions, views->verdicts, verdict, &verdict->unattended);
    return reason_make(plain->id, "Run " RUN_APPLY ".", "%s%s", plain->cause, explain_taker(verdict).text);
}

/* Whether the request's cgroup limit is the memory limit of root's login session. No server runs as root, so
 * that limit says nothing of the cgroup in which the cluster will start. */
static bool is_roots_session(const Request *request, size_t p)
{
    const CgroupLimit *limit = &request->cgroups[p];
    return request->caller.uid == 0 && limit->is_memory && strstr(limit->file, "/user.slice/");
}

/* What a cluster can count on, if it may also use the pages of the other cluster of its upgrade. pg_upgrade
 * runs the old and the new cluster in turn, so those pages count while that other one is stopped. */
static Cover cover_in_turn(const Verdicts *verdicts, const Cover *covers, const Verdict *verdict)
{
    Cover cover = covers[verdict - verdicts->items];
    uint64_t shared = 0;

    FOR_EACH_IN(other, *verdicts)
        if (other->consumer && !other->consumer->usage.pid && !other->is_about_to_map &&
            upgrade_may_use_pages_of(verdict, other))
            shared = MAX(shared, covers[other - verdicts->items].held.in[verdict->pool]);
    cover.usable += shared;
    cover.covered |= shared && cover.usable >= verdict->pages;
    return cover;
}

/* Whether the consumer's next start fits the pools as they are. `request` may be NULL; `by_itself` means that
 * it comes from the consumer's own server. */
static Fit fit_now(const Views *views, const Verdict *verdict, const Request *request, bool by_itself)
{
    const Host *host = views->conditions->host;
    const Consumer *consumer = verdict->consumer;

    if (!verdict->has_pool)
        return (Fit){ .reason = verdict->skipped,
                      .next_start = forecast_next_start(host, verdict, &(Attempt){ 0 }, &(Fit){ 0 }) };

    size_t p = verdict->pool, i = (size_t)(verdict - views->verdicts->items);
    Attempt attempt = { p, verdict->pages, verdict->mapped.in[p], .cover = views->now[i] };
    /* A cluster counts on the pages of the other cluster of an upgrade only once pg_upgrade has started the
     * old one. Before that, the administrator may mean to run both side by side, and must be told if they do
     * not fit together. */
    if (upgrade_find_elder(views->verdicts, verdict))
        attempt.cover = cover_in_turn(views->verdicts, views->now, verdict);
    if (consumer->usage.pid) {
        attempt.cgroup = &consumer->cgroups[p];
        attempt.nodes = consumer->usage.nodes;
    } else if (request) {
        /* A stopped cluster has no cgroup yet. The caller's stands in, since a unit's ExecStartPre= runs in
         * the cgroup that the server will have. */
        attempt.cgroup = is_roots_session(request, p) ? NULL : &request->cgroups[p];
        attempt.nodes = request->nodes;
    }
    if (request && by_itself) {
        attempt.pages = pages_for(request->size_bytes, host->pools[p].page_bytes);
        attempt.cgroup = &request->cgroups[p];
    }
    /* A [reserve] sets pages aside for other programs, so it is not short just because they have mapped those
     * pages. Treating the pages as mapped by the reserve itself keeps fit_attempt() from requiring them to be
     * free on the NUMA nodes. It still checks, by `cover`, that the pool is large enough for the reserve. */
    if (consumer->identity.kind == CONSUMER_RESERVE)
        attempt.own_pages = attempt.pages;

    Fit fit = fit_attempt(host, &attempt);
    if (!attempt.pages || fit.reason.id == REASON_POOL_SHORT) {
        fit.fits = false;
        fit.reason = explain_short_pool(views, verdict, &fit.reason);
        fit.on_demand = verdict_may_start(verdict) &&
                        cover_in_turn(views->verdicts, views->on_demand, verdict).covered &&
                        fit_may_use_demand(host, &attempt);
    }
    fit.lacking = MIN(fit.lacking, verdict_lacks_within_limits(verdict, &verdict->share, host));
    if (fit.on_demand)
        SET(fit.reason.cause,
            MESSAGE("%s; its start can still try for the missing pages, which the kernel makes on demand",
                    fit.reason.cause));
    fit.next_start = forecast_next_start(host, verdict, &attempt, &fit);
    return fit;
}

/* Whether a request by size fits. The socket's server answers such questions too, and has only the saved
 * records to go by. So the verdicts are turned into records here, and both get their answer from
 * fit_request(). */
static Fit fit_allocation(const Verdicts *verdicts, const Host *host, const Request *request)
{
    CLEANUP(state_free) State state = { 0 };
    const Verdict *own = NULL;

    FOR_EACH_IN(verdict, *verdicts) {
        Record *record = ADD_TO(state.records);
        *record = verdict->record;
        record->grant = verdict->grant;
        record->mapped = verdict->mapped;
        if (verdict->request == request)
            own = verdict;
    }
    Fit fit = fit_request(host, &state, request);
    if (own && !own->covered) {
        fit.fits = false;
        fit.reason = own->reason;
    }
    return fit;
}

void answers_fill(Verdicts *verdicts, Reply *replies, const Consumers *consumers,
                  const Conditions *conditions)
{
    const Intent *intent = conditions->intent;
    AUTO_FREE Cover *now = cover_now(verdicts, conditions, false);
    AUTO_FREE Cover *on_demand = cover_now(verdicts, conditions, true);
    const Views views = { conditions, verdicts, now, on_demand };

    FOR_EACH_IN(verdict, *verdicts) {
        verdict->taker = grants_find_taker(verdicts, verdict);
        if (!verdict->wants_pages)
            verdict->reason = verdict->skipped;
        else if (verdict->share.shortfall != REASON_NONE)
            verdict->reason = explain_shortfall(conditions, verdicts, verdict, &verdict->share);
        else
            verdict->reason = explain_doubt(&verdict->size);
        if (verdict->consumer && intent->occasion->serves_needs)
            verdict->now = fit_now(&views, verdict, NULL, false);
    }

    for (size_t r = 0; r < intent->request_count; r++) {
        const Match *match = &consumers->matches[r];
        const Request *request = &intent->requests[r];
        if (replies[r].code < 0)
            continue;
        if (match->has_consumer) {
            replies[r].cluster = &verdicts->items[match->consumer];
            replies[r].fit = fit_now(&views, replies[r].cluster, request, match->by_itself);
        } else {
            replies[r].fit = fit_allocation(verdicts, conditions->host, request);
        }
    }
}
