#include "keeper/pass.h"

#include <syslog.h>

#include "plan/plan.h"

static void tell(Notify *notify, int level, const char *text)
{
    notify(&(Notice){ .kind = NOTICE_RESULT, .level = level, .text = text });
}

static void tell_verdict(Notify *notify, const Verdict *verdict, const Host *host)
{
    const Identity *identity = &verdict->record.identity;
    uint64_t page_bytes = verdict->need ? host->pools[verdict->pool].page_bytes : 0;
    Notice notice = { NOTICE_RESULT, LOG_INFO, NULL, identity->name, page_bytes, verdict->need, 0 };

    if (verdict->covered) {
        Message purpose = message_format(" for a segment of %s", SIZE(verdict->size.segment_bytes));
        AUTO_FREE char *text =
            text_format("%s: has %" PRIu64 " pages of %s%s", identity->name, verdict->need, SIZE(page_bytes),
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
    AUTO_FREE char *text = text_format("%s: did not get the pool's pages at its start at %s: %s", name,
                                       time_text(start->time_sec).text, start->cause);

    notify(&(Notice){ .kind = NOTICE_FELL_BACK, .level = LOG_WARNING, .text = text, .cluster = name });
}

/* Whether a consumer is worth a line in the log although no one asked about it. It is if the reason why it
 * lacks pages has changed, if it has a new problem with its sizing, or if it has been granted more than
 * before. */
static bool is_news(const Verdict *verdict)
{
    const Record *old = &verdict->record, next = grants_record(verdict);

    return next.shortfall != old->shortfall ||
           (next.logged_problem && next.logged_problem != old->logged_problem) ||
           (verdict->covered && verdict->need > old->grant.in[verdict->pool]);
}

void announce(Notify *notify, const Plan *plan, const Host *host, const Report *report, bool is_first_of_boot)
{
    bool tells_all = occasion_is_whole_plan(&plan->occasion) || is_first_of_boot;

    if (plan->occasion.serves_needs)
        FOR_EACH_IN(verdict, plan->verdicts) {
            if (tells_all || verdict->request || is_news(verdict))
                tell_verdict(notify, verdict, host);
            if (verdict_fell_back(verdict) && !verdict->record.fell_back.is_logged)
                tell_fell_back(notify, verdict);
        }
    FOR_EACH_IN(change, report->changes)
        tell(notify, LOG_NOTICE, MESSAGE("%s: %s -> %s", change->path, change->from, change->to));
    if (tells_all || report->changed)
        FOR_EACH_IN(warning, report->warnings)
            tell(notify, LOG_WARNING, *warning);
    FOR_EACH_IN(text, report->errors)
        tell(notify, LOG_ERR, *text);
}

static Words describe_trial(const Plan *plan, const Host *host)
{
    Words lines = { 0 };

    FOR_EACH_IN(verdict, plan->verdicts) {
        const char *name = verdict->record.identity.name;
        if (verdict->covered && verdict->need > verdict->in_pool.in[verdict->pool])
            words_add_format(&lines, "would set aside %" PRIu64 " pages of %s for %s", verdict->need,
                             SIZE(verdict_page_bytes(verdict, host)), name);
        else if (verdict->need && !verdict->covered)
            words_add_format(&lines, "would not set pages aside for %s (%s)", name,
                             REASON_IDS[verdict->share.shortfall]);
    }
    for (size_t p = 0; p < host->pool_count; p++) {
        const Pool *pool = &host->pools[p];
        if (plan->pools[p].resize)
            words_add_format(&lines, "would set the pool of %s from %" PRIu64 " to %" PRIu64 " pages",
                             SIZE(pool->page_bytes), pool_persistent(pool), plan->pools[p].target);
        /* How many moves with the available memory, and would fill the log. */
        if (plan->allowances.of[p].pages)
            words_add_format(&lines, "would let the kernel make pages of %s on demand",
                             SIZE(pool->page_bytes));
    }
    for (Knob knob = 0; knob < KNOB_COUNT; knob++)
        if (plan->knobs[knob].write.text[0])
            words_add_format(&lines, "would set %s from %s to %s", kernel_knob_path(knob),
                             host->knobs[knob].text, plan->knobs[knob].write.text);
    return lines;
}

uint64_t announce_trial(Notify *notify, const Plan *plan, const Host *host, uint64_t logged)
{
    CLEANUP(words_free) Words lines = describe_trial(plan, host);
    uint64_t hash = HASH_START;

    FOR_EACH_IN(line, lines)
        hash = hash_text(hash, *line);
    hash >>= 1;
    if (hash != logged || plan->occasion.growth == GROW_FREELY)
        FOR_EACH_IN(line, lines)
            tell(notify, LOG_NOTICE, MESSAGE("observing (%s): %s", plan->occasion.name, *line));
    return hash;
}
