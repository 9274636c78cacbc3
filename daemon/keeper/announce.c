#include "keeper/pass.h"

#include <syslog.h>

#include "plan/plan.h"

static void tell(Notify *notify, int level, const char *text)
{
    notify(&(Notice){ .kind = NOTICE_RESULT, .level = level, .text = text });
}

/* The log line for one consumer. `more` is appended to it, and is "" or sentences on what the pass has
 * changed in the kernel. */
static char *describe_verdict(const Verdict *verdict, const Host *host, const char *more)
{
    const Identity *identity = &verdict->record.identity;
    uint64_t held_bytes = host_bytes_of(host, &verdict->grant);
    Message has = { "" };

    if (verdict->covered && identity->kind == CONSUMER_CLUSTER)
        has = message_format("has %s for a segment of %s.",
                             PAGES(verdict->need, verdict_page_bytes(verdict, host)),
                             SIZE(verdict->size.segment_bytes));
    else if (verdict->covered)
        has = message_format("has %s.", PAGES(verdict->need, verdict_page_bytes(verdict, host)));
    else if (verdict->reason.id == REASON_NONE)
        has = message_format("has %s huge pages set aside.",
                             held_bytes ? MESSAGE("%s of", SIZE(held_bytes)) : "no");

    ReasonText reason = reason_text(&verdict->reason);
    const char *then = has.text[0] && reason.text[0] ? " Note: " : "";
    const char *stop = reason.text[0] && more[0] && !text_ends_with(reason.text, ".") ? "." : "";
    Message who =
        identity->kind == CONSUMER_ALLOCATION
            ? message_format("%s of user %s (`hugekeep ask --size`, or a server with hugekeep's library)",
                             identity->name, owner_name(identity->owner.uid).text)
            : message_format("%s", identity->name);
    return text_format("%s: %s%s%s%s%s", who.text, has.text, then, reason.text, stop, more);
}

static Notice notice_for(const Verdict *verdict, const Host *host, const char *text)
{
    bool is_wrong = verdict->reason.id != REASON_NONE &&
                    (verdict_goes_without(verdict) || verdict->size.problem.id != REASON_NONE);

    return (Notice){ .kind = NOTICE_RESULT,
                     .level = is_wrong ? LOG_WARNING : LOG_INFO,
                     .text = text,
                     .cluster = verdict->record.identity.name,
                     .page_bytes = verdict->need ? verdict_page_bytes(verdict, host) : 0,
                     .pages = verdict->need };
}

static void tell_fell_back(Notify *notify, const Verdict *verdict)
{
    const FellBack *start = &verdict->record.fell_back;
    const char *name = verdict->record.identity.name;
    AUTO_FREE char *text = text_format("%s: did not get the pool's pages at its start at %s, and runs "
                                       "without them: %s. `hugekeep check` says what to do.",
                                       name, time_text(start->time_sec).text, start->cause);

    notify(&(Notice){ .kind = NOTICE_FELL_BACK, .level = LOG_WARNING, .text = text, .cluster = name });
}

/* Whether a consumer is worth a line in the log although no one asked about it. It is if the reason why it
 * lacks pages has changed, if it has a new problem with its sizing, or if its need is now covered and the
 * pool had fewer pages for it before this pass. */
static bool is_news(const Verdict *verdict)
{
    const Record *old = &verdict->record, next = grants_record(verdict);

    return next.shortfall != old->shortfall ||
           (next.logged_problem && next.logged_problem != old->logged_problem) ||
           (verdict->covered && verdict->need > verdict->in_pool.in[verdict->pool]);
}

/* Whether this consumer may be the reason for the pass's writes, so that the log should name it. It may be if
 * it is a cluster that runs or is to start and whose files have changed, or if its grant is smaller than
 * before the pass. */
static bool explains_writes(const Plan *plan, const Verdict *verdict, const Host *host, const State *old)
{
    if (plan->occasion.serves_needs && verdict->is_due && !verdict_has_same_need(verdict))
        return true;
    FOR_EACH_IN(record, old->records)
        if (text_equal(record->identity.name, verdict->record.identity.name))
            return host_bytes_of(host, &record->grant) > host_bytes_of(host, &verdict->grant);
    return false;
}

/* What the pass has changed in the kernel, as sentences that each begin with a blank. */
static Message describe_changes(const Host *found, const Host *host)
{
    Message text = { "" };

    for (size_t p = 0; p < host->pool_count; p++) {
        const Pool *before = &found->pools[p], *pool = &host->pools[p];
        if (pool_persistent(pool) != pool_persistent(before))
            text = message_format("%s The pool went from %" PRIu64 " to %s.", text.text,
                                  pool_persistent(before), PAGES(pool_persistent(pool), pool->page_bytes));
        if (pool->overcommit && pool->overcommit != before->overcommit)
            text = message_format("%s The kernel may make up to %s on demand.", text.text,
                                  PAGES(pool->overcommit, pool->page_bytes));
    }
    for (Knob knob = 0; knob < KNOB_COUNT; knob++)
        if (!text_equal(found->knobs[knob].text, host->knobs[knob].text))
            text = message_format("%s %s went from %s to %s.", text.text, kernel_knob_path(knob),
                                  found->knobs[knob].text, host->knobs[knob].text);
    return text;
}

/* Logs a line for each verdict in `told`, and, if the pass has written anything, a line for what has changed
 * in the kernel. With only one verdict the two are joined, as in "15/main: has ... The pool went from
 * ...". */
static void tell_verdicts_and_changes(Writer *writer, const Verdict **told, size_t count, const Host *found,
                                      const Host *host)
{
    Message changes = describe_changes(found, host);
    bool is_one_line = count == 1 && writer->writes;

    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *text = describe_verdict(told[i], host, is_one_line ? changes.text : "");
        Notice notice = notice_for(told[i], host, text);
        if (is_one_line)
            writer_sum_up(writer, notice);
        else
            writer_notify(writer, &notice);
    }
    if (writer->writes)
        writer_sum_up(writer, (Notice){ .level = LOG_NOTICE,
                                        .text = changes.text[0] ? text_trim(changes.text)
                                                                : "The pools keep their sizes." });
}

void announce(Writer *writer, const Plan *plan, const Host *found, const Host *host, const State *old,
              const Report *report, bool is_first_of_boot)
{
    bool serves_needs = plan->occasion.serves_needs;
    bool tells_all = occasion_is_whole_plan(&plan->occasion) || is_first_of_boot;
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): a list of pointers */
    AUTO_FREE const Verdict **told = must(calloc(plan->verdicts.count + 1, sizeof *told));
    size_t count = 0;

    FOR_EACH_IN(verdict, plan->verdicts) {
        bool has_lot = verdict->covered || verdict->reason.id != REASON_NONE;
        if ((serves_needs && has_lot && (tells_all || verdict->request || is_news(verdict))) ||
            (writer->writes && explains_writes(plan, verdict, host, old)))
            told[count++] = verdict;
    }
    tell_verdicts_and_changes(writer, told, count, found, host);

    FOR_EACH_IN(verdict, plan->verdicts)
        if (serves_needs && verdict_fell_back(verdict) && !verdict->record.fell_back.is_logged)
            tell_fell_back(writer->notify, verdict);
    if (tells_all || report->changed)
        FOR_EACH_IN(warning, report->warnings)
            tell(writer->notify, LOG_WARNING, *warning);
    FOR_EACH_IN(text, report->errors)
        tell(writer->notify, LOG_ERR, *text);
}

static Words describe_trial(const Plan *plan, const Host *host)
{
    Words lines = { 0 };

    FOR_EACH_IN(verdict, plan->verdicts) {
        const char *name = verdict->record.identity.name;
        if (verdict->covered && verdict->need > verdict->in_pool.in[verdict->pool])
            words_add_format(&lines, "would set aside %s for %s",
                             PAGES(verdict->need, verdict_page_bytes(verdict, host)), name);
        else if (verdict->need && !verdict->covered)
            words_add_format(&lines, "would not set pages aside for %s%s", name,
                             verdict->share.shortfall == REASON_HELD_BACK_WHILE_RUNNING
                                 ? " until its restart"
                                 : "; `hugekeep plan` tells why");
    }
    for (size_t p = 0; p < host->pool_count; p++) {
        const Pool *pool = &host->pools[p];
        if (plan->pools[p].resize)
            words_add_format(&lines, "would set the pool of %s from %" PRIu64 " to %" PRIu64 " pages",
                             SIZE(pool->page_bytes), pool_persistent(pool), plan->pools[p].target);
        /* The number of pages is left out. It changes with the available memory, and these lines are logged
         * again whenever their text changes. */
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
