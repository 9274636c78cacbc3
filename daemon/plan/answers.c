#include "plan/answers.h"

#include "plan/admit.h"
#include "plan/allowance.h"
#include "plan/explain.h"
#include "plan/fit.h"
#include "plan/needs.h"

/* The plan's demands, and the same ones seen in three more ways. */
typedef struct {
    const Conditions *conditions;
    const Demand *planned;
    size_t count;
    Cover *now;         /* with today's grants, in today's pools */
    Cover *on_demand;   /* the same, with all that the allowance lets the kernel add */
    Demand *unattended; /* as the daemon would admit them by itself; NULL unless it is the one that looks */
} Views;

static Cover *cover_now(const Verdicts *verdicts, const Demand *planned, const Conditions *conditions,
                        bool on_demand)
{
    const Host *host = conditions->host;
    AUTO_FREE Demand *granted = must(calloc(verdicts->count + 1, sizeof *granted));
    Pages sizes = host_pool_sizes(host);

    for (size_t i = 0; i < verdicts->count; i++) {
        const Verdict *verdict = &verdicts->items[i];
        granted[i] = planned[i];
        granted[i].held = verdict->grant;
        granted[i].mapped = verdict->mapped;
        if (on_demand && allowance_is_for(verdict))
            granted[i].pages = verdict->pages;
    }
    for (size_t p = 0; p < host->pool_count && on_demand; p++)
        if (conditions->ledgers[p].allowance.most)
            sizes.in[p] = size_add(sizes.in[p], host->pools[p].overcommit);
    return fit_cover(host, &sizes, &conditions->others, granted, verdicts->count);
}

static Demand *admit_unattended(const Verdicts *verdicts, const Consumers *consumers, const Conditions *whole,
                                const Ledger *ledgers, const Intent *intent)
{
    Mandate mandate = intent_unattended_mandate(intent);
    Conditions conditions = conditions_make(whole->host, intent, mandate, ledgers, &whole->others);
    Demand *demands = must(calloc(verdicts->count + 1, sizeof *demands));

    for (size_t i = 0; i < verdicts->count; i++)
        demands[i] = needs_demand(&verdicts->items[i], consumers, whole->host, intent, mandate);
    Pages targets = admit_demands(&conditions, demands, verdicts->count);

    AUTO_FREE Cover *covers = fit_cover(whole->host, &targets, &whole->others, demands, verdicts->count);
    for (size_t i = 0; i < verdicts->count; i++)
        if (demands[i].pages && !covers[i].covered && demands[i].shortfall == REASON_NONE) {
            demands[i].shortfall = REASON_PAGES_TAKEN;
            demands[i].room_bytes =
                size_mul(covers[i].usable, whole->host->pools[demands[i].pool].page_bytes);
        }
    return demands;
}

static bool is_held_back(ReasonId shortfall)
{
    return shortfall == REASON_HELD_BACK_FOR_MEMORY || shortfall == REASON_HELD_BACK_WHILE_RUNNING ||
           shortfall == REASON_PAGES_TAKEN || shortfall == REASON_NOT_FOLLOWING;
}

/* The last try's reason holds until another try is made for the same need. */
static bool last_growth_fell_short(const Verdict *verdict)
{
    ReasonId last = verdict->record.shortfall;
    bool is_same_need = verdict->size.is_unchanged || verdict->record.identity.kind != CONSUMER_CLUSTER;

    return is_same_need &&
           (last == REASON_KERNEL_SHORT || last == REASON_INTERRUPTED || last == REASON_DEADLINE);
}

/* The pool is short for it now. What would stop `apply` too comes first, since that is what has to be mended.
 */
static Reason explain_short_pool(const Views *views, const Verdict *verdict, size_t i, const Reason *plain)
{
    if (!verdict->wants_pages)
        return verdict->skipped;
    if (views->planned[i].shortfall != REASON_NONE)
        return verdict->reason;
    if (last_growth_fell_short(verdict)) {
        Demand tried = views->planned[i];
        tried.held = tried.had;
        return explain_shortfall(views->conditions, &tried, 1, 0, verdict, verdict->record.shortfall);
    }
    if (views->unattended && is_held_back(views->unattended[i].shortfall))
        return explain_shortfall(views->conditions, views->unattended, views->count, i, verdict,
                                 views->unattended[i].shortfall);
    return reason_make(plain->id, "Run " RUN_APPLY ".", "%s%s", plain->cause,
                       explain_taker(views->planned, views->count, i).text);
}

/* No server runs as root, so none starts under the memory limit of root's login. */
static bool is_roots_session(const Request *request, size_t p)
{
    const CgroupLimit *limit = &request->cgroups[p];
    return request->caller.uid == 0 && limit->is_memory && strstr(limit->file, "/user.slice/");
}

/* `request` may be NULL. */
static Fit fit_now(const Views *views, const Verdict *verdict, size_t i, const Request *request,
                   bool by_itself)
{
    const Host *host = views->conditions->host;
    const Consumer *consumer = verdict->consumer;

    if (verdict->pool < 0)
        return (Fit){ .reason = verdict->skipped };

    size_t p = (size_t)verdict->pool;
    Attempt attempt = { p, verdict->pages, verdict->mapped.in[p], .cover = views->now[i] };
    if (consumer->usage.pid) {
        attempt.cgroup = &consumer->cgroups[p];
        attempt.nodes = consumer->usage.nodes;
    } else if (request) {
        /* A stopped cluster has no cgroup yet; its caller, as a unit's ExecStartPre=, is in the one to be. */
        attempt.cgroup = is_roots_session(request, p) ? NULL : &request->cgroups[p];
        attempt.nodes = request->nodes;
    }
    if (request && by_itself) {
        attempt.pages = pages_for(request->size_bytes, host->pools[p].page_bytes);
        attempt.cgroup = &request->cgroups[p];
    }
    /* What others use of a reserve is no pages that it would free, so only the pool can be short for it. */
    if (consumer->identity.kind == CONSUMER_RESERVE)
        attempt.own_pages = attempt.pages;

    Fit fit = fit_attempt(host, &attempt);
    if (!attempt.pages || fit.reason.id == REASON_POOL_SHORT) {
        fit.fits = false;
        fit.reason = explain_short_pool(views, verdict, i, &fit.reason);
        fit.on_demand = allowance_is_for(verdict) && views->on_demand[i].covered &&
                        views->conditions->ledgers[p].allowance.most;
    }
    fit.lacking = MIN(fit.lacking, demand_lacks_within_limits(&views->planned[i], host));
    if (fit.on_demand)
        SET(fit.reason.cause,
            PATH("%s; a start now depends on pages that the kernel makes on demand", fit.reason.cause));
    return fit;
}

/* An allocation by size is judged as the unprivileged server judges it, from the records alone. */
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

void answers_fill(Verdicts *verdicts, const Demand *demands, Reply *replies, const Consumers *consumers,
                  const Conditions *conditions, const Ledger *ledgers, const Intent *intent)
{
    bool daemon_looks = intent->occasion == OCCASION_LOOK && intent->is_daemon;
    AUTO_FREE Cover *now = cover_now(verdicts, demands, conditions, false);
    AUTO_FREE Cover *on_demand = cover_now(verdicts, demands, conditions, true);
    AUTO_FREE Demand *unattended =
        daemon_looks ? admit_unattended(verdicts, consumers, conditions, ledgers, intent) : NULL;
    const Views views = { conditions, demands, verdicts->count, now, on_demand, unattended };

    for (size_t i = 0; i < verdicts->count; i++) {
        Verdict *verdict = &verdicts->items[i];
        if (!verdict->wants_pages)
            verdict->reason = verdict->skipped;
        else if (demands[i].shortfall != REASON_NONE)
            verdict->reason =
                explain_shortfall(conditions, demands, verdicts->count, i, verdict, demands[i].shortfall);
        else
            verdict->reason = explain_doubt(&verdict->size);
        if (verdict->consumer && conditions->mandate.serves_needs)
            verdict->now = fit_now(&views, verdict, i, NULL, false);
    }

    for (size_t r = 0; r < intent->request_count; r++) {
        const Match *match = &consumers->matches[r];
        const Request *request = &intent->requests[r];
        if (replies[r].code < 0)
            continue;
        if (match->has_consumer) {
            replies[r].cluster = &verdicts->items[match->consumer];
            replies[r].fit = fit_now(&views, replies[r].cluster, match->consumer, request, match->by_itself);
        } else {
            replies[r].fit = fit_allocation(verdicts, conditions->host, request);
        }
    }
}
