/* The answers of a Report, one to each request. */
#include "report/make.h"
#include "report/parts.h"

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
    bool has_pool = verdict->has_pool;
    Reason doubt = verdict->size.sizing == SIZING_NONE ? (Reason){ 0 } : explain_doubt(&verdict->size);
    Answer answer = { .fits = fit.fits,
                      .on_demand = fit.on_demand,
                      .granted =
                          has_pool && verdict->pages && verdict->grant.in[verdict->pool] >= verdict->pages,
                      .pages = count_if(has_pool, verdict->pages),
                      .page_bytes = count_if(has_pool, verdict_page_bytes(verdict, host)),
                      .available = fit.available,
                      .unclaimed = fit.unclaimed,
                      .granted_pages = has_pool ? verdict->grant.in[verdict->pool] : 0,
                      .reason = fit.reason,
                      .next_start = fit.next_start,
                      .sizing = verdict->size.sizing };

    SET(answer.warning, reason_text(&doubt).text);
    return answer;
}

void report_add_answers(Report *report, const Host *host, const Intent *intent, const Plan *plan)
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
        answer->granted |=
            !reply->cluster && answer->fits && plan->occasion.writes && !plan->occasion.only_observes;
    }
}

Report report_of_refusals(const Match *matches, size_t count)
{
    Report report = { 0 };

    FOR_EACH(match, matches, count)
        *ADD_TO(report.answers) = (Answer){ .code = match->code, .error = match->error };
    return report;
}
