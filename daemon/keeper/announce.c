#include "keeper/announce.h"

#include <syslog.h>

#include "plan/settle.h"

static void tell(Notify *notify, int level, const char *text)
{
    notify(&(Notice){ .kind = NOTICE_RESULT, .level = level, .text = text });
}

static void tell_verdict(Notify *notify, const Verdict *verdict, const Demand *demand, const Host *host)
{
    const Identity *identity = &verdict->record.identity;
    uint64_t page_bytes = demand->pages ? host->pools[demand->pool].page_bytes : 0;
    Notice notice = { NOTICE_RESULT, LOG_INFO, NULL, identity->name, page_bytes, demand->pages, 0 };

    if (verdict->covered) {
        Path purpose = path_format(" for a segment of %s", SIZE(verdict->size.segment_bytes));
        AUTO_FREE char *text =
            text_format("%s: has %" PRIu64 " pages of %s%s", identity->name, demand->pages, SIZE(page_bytes),
                        identity->kind == CONSUMER_CLUSTER ? purpose.text : "");
        notice.text = text;
        notify(&notice);
    }
    if (verdict->reason.id != REASON_NONE) {
        AUTO_FREE char *text = text_format("%s: %s", identity->name, reason_text(&verdict->reason).text);
        notice.text = text;
        if (verdict_goes_without(verdict) || verdict->size.problem.id != REASON_NONE)
            notice.level = LOG_WARNING;
        notify(&notice);
    }
}

static void tell_fell_back(Notify *notify, const Verdict *verdict)
{
    const FellBack *start = &verdict->record.fell_back;
    const char *name = verdict->record.identity.name;
    AUTO_FREE char *text = text_format("%s: fell back at its start at %s: %s", name,
                                       time_text(start->time_sec).text, start->cause);

    notify(&(Notice){ .kind = NOTICE_FELL_BACK, .level = LOG_WARNING, .text = text, .cluster = name });
}

static void tell_what_stays_allowed(Notify *notify, const Allowance *allowance, const Pool *pool)
{
    if (!allowance->pages || allowance->ledger.is_refused)
        return;
    tell(notify, LOG_WARNING,
         PATH("%s pool: %" PRIu64 " pages stay allowed on demand. Other processes have mapped them, and a "
              "server could not recover from a crash without it. When they are gone, run " RUN_APPLY ".",
              SIZE(pool->page_bytes), allowance->pages));
}

void announce(Notify *notify, const Plan *plan, const Host *host, const Report *report, bool is_first_of_boot)
{
    bool tells_all = plan->mandate.reviews_all || is_first_of_boot;

    for (size_t i = 0; i < plan->verdicts.count && plan->mandate.serves_needs; i++) {
        const Verdict *verdict = &plan->verdicts.items[i];
        if (tells_all || verdict->request || settle_is_news(verdict, &plan->demands[i]))
            tell_verdict(notify, verdict, &plan->demands[i], host);
        if (verdict_fell_back(verdict) && !verdict->record.fell_back.is_logged)
            tell_fell_back(notify, verdict);
    }
    FOR_EACH_IN(change, report->changes)
        tell(notify, LOG_NOTICE, PATH("%s: %s -> %s", change->path, change->from, change->to));
    for (size_t p = 0; p < host->pool_count && plan->mandate.allowance == ALLOWANCE_CLOSE; p++)
        tell_what_stays_allowed(notify, &plan->allowances.of[p], &host->pools[p]);
    if (tells_all || report->changed)
        FOR_EACH_IN(warning, report->warnings)
            tell(notify, LOG_WARNING, *warning);
    FOR_EACH_IN(text, report->errors)
        tell(notify, LOG_ERR, *text);
}
