#include "tool/advise/advise.h"

#define ENTRY_BYTES 8
#define BACKGROUND_PROCESSES 6
#define TYPICAL_OWN_TABLE_BYTES KiB(120)

#define NOTABLE_BYTES MiB(64)
#define LARGE_BYTES GiB(1)
#define LARGE_SHARE_OF_RAM 20
#define SOME_BACKENDS_A_MINUTE 60
#define LEAST_BUFFERS_BYTES MiB(240)
#define MANY_BUFFERS_BYTES_A_MINUTE GiB(90)

/* Page tables that huge pages spare. */
typedef struct {
    uint64_t now_bytes, at_most_bytes;
} Saving;

const char *worth_name(Worth worth)
{
    static const char *const names[] = {
        [NOT_WORTH_IT] = "not-worth-it", [MARGINAL] = "marginal", [WORTH_IT] = "worth-it"
    };
    return names[worth];
}

/* The tables themselves are on small pages. */
uint64_t page_table_bytes_for(uint64_t segment_bytes, uint64_t page_bytes)
{
    uint64_t small_bytes = (uint64_t)getpagesize();

    return round_up(pages_for(segment_bytes, page_bytes) * ENTRY_BYTES, small_bytes);
}

static Saving estimate_tables(Advice *advice, const ClusterReport *cluster, const Activity *activity,
                              uint64_t page_bytes)
{
    uint64_t segment_bytes = cluster->segment_bytes.value;
    uint64_t own_bytes =
        activity->own_table_bytes.known ? activity->own_table_bytes.value : TYPICAL_OWN_TABLE_BYTES;
    uint64_t huge_bytes = own_bytes + page_table_bytes_for(segment_bytes, page_bytes);
    uint64_t small_bytes = huge_bytes + page_table_bytes_for(segment_bytes, (uint64_t)getpagesize());
    uint64_t most = MAX(cluster->max_connections.value + BACKGROUND_PROCESSES, cluster->processes.value);
    Count now = cluster->page_table_bytes;
    Saving saving = { .at_most_bytes = size_mul(most, small_bytes - huge_bytes) };

    advice->tables_at_most = count_if(true, MAX(size_mul(most, small_bytes), now.value));
    advice->tables_at_most_on_huge_pages = count_if(true, size_mul(most, huge_bytes));
    advice->pinned_bytes =
        count_if(true, round_up(segment_bytes + cluster->extension_overhead_bytes, page_bytes));
    if (cluster->on_huge_pages == TRUTH_YES) {
        advice->tables_on_huge_pages = now;
        saving.now_bytes =
            MIN(activity->touched_pool_bytes / (uint64_t)getpagesize() * ENTRY_BYTES, saving.at_most_bytes);
    } else {
        advice->tables_on_huge_pages =
            count_if(now.known, MIN(cluster->processes.value * huge_bytes, now.value));
        saving.now_bytes = now.value - advice->tables_on_huge_pages.value;
    }
    return saving;
}

static void decide(Advice *advice, Worth worth, Message reason)
{
    advice->worth = worth;
    advice->reason = reason;
}

/* Each new backend maps the buffers anew, so its cost grows with them as well as with the rate. */
static bool new_backends_cost_much(uint64_t a_minute, uint64_t buffers_bytes)
{
    return a_minute >= SOME_BACKENDS_A_MINUTE && buffers_bytes >= LEAST_BUFFERS_BYTES &&
           size_mul(a_minute, buffers_bytes) >= MANY_BUFFERS_BYTES_A_MINUTE;
}

static void judge(Advice *advice, const Report *report, const ClusterReport *cluster,
                  const Activity *activity, Saving saving)
{
    uint64_t rate = activity->new_backends_a_minute.value;
    uint64_t large_bytes =
        MAX(MIN(LARGE_BYTES, report->memory.total_bytes / LARGE_SHARE_OF_RAM), NOTABLE_BYTES);
    Message at_most = message_format("%s of page tables at max_connections = %" PRIu64,
                                     SIZE(saving.at_most_bytes), cluster->max_connections.value);
    Message backends = message_format("About %" PRIu64 " new backends start a minute", rate);
    const char *few = activity->new_backends_seen.known ? "few new backends start"
                                                        : "it is not known how often new backends start";

    if (new_backends_cost_much(rate, cluster->shared_buffers_bytes.value))
        decide(advice, WORTH_IT,
               message_format(
                   "%s, and on small pages each takes a page fault for every few buffers that it meets.",
                   backends.text));
    else if (saving.now_bytes >= NOTABLE_BYTES)
        decide(advice, WORTH_IT,
               message_format("Huge pages spare %s of page tables now, and up to %s.", SIZE(saving.now_bytes),
                              at_most.text));
    else if (saving.at_most_bytes >= large_bytes)
        decide(advice, WORTH_IT, message_format("Huge pages spare up to %s.", at_most.text));
    else if (rate >= SOME_BACKENDS_A_MINUTE)
        decide(advice, MARGINAL,
               message_format("%s, and each would be somewhat quicker; huge pages spare at most %s.",
                              backends.text, at_most.text));
    else if (saving.at_most_bytes >= NOTABLE_BYTES)
        decide(advice, MARGINAL, message_format("Huge pages spare up to %s, but %s.", at_most.text, few));
    else
        decide(advice, NOT_WORTH_IT,
               message_format("Huge pages spare at most %s, and %s; the pool pins %s for that.", at_most.text,
                              few, SIZE(advice->pinned_bytes.value)));
}

static void suggest(Advice *advice, const char *before, Message command, const char *after)
{
    advice->command = command;
    advice->next = message_format("%s `%s`%s", before, command.text, after);
}

static void suggest_next(Advice *advice, const ClusterReport *cluster)
{
    Message name = path_quote(cluster->name);

    if (advice->worth == NOT_WORTH_IT && cluster->huge_pages == MODE_OFF)
        advice->next = message_format("Leave huge_pages = off.");
    else if (advice->worth == NOT_WORTH_IT)
        suggest(advice, "To run it without huge pages, set huge_pages = off, restart it, and run",
                message_format("hugekeep apply"), " as root.");
    else if (cluster->on_huge_pages == TRUTH_YES)
        suggest(advice, "It is on huge pages already; have your monitoring run",
                message_format("hugekeep check"), ".");
    else if (cluster->huge_pages == MODE_OFF)
        suggest(advice, "It has huge_pages = off. See what changing that would take with",
                message_format("hugekeep plan --cluster %s -c huge_pages=try", name.text), ".");
    else if (cluster->next_start_fits == TRUTH_YES)
        suggest(advice, "Its pages are ready. Start or restart it, and then run",
                message_format("hugekeep check"), ".");
    else if (cluster->reason.id == REASON_HELD_BACK_WHILE_RUNNING && cluster->restart_command[0] &&
             cluster->restart_asks && cluster->huge_pages != MODE_ON)
        suggest(advice, "When it suits you, restart it with", message_format("%s", cluster->restart_command),
                "; that start gets its pages.");
    else if (cluster->fits_after_apply && cluster->running == TRUTH_YES)
        suggest(
            advice, "Just before its next restart, run", message_format("hugekeep apply"),
            MESSAGE(
                " as root. Until the restart the host holds its shared memory twice, which takes %s more.",
                SIZE(advice->pinned_bytes.value)));
    else if (cluster->fits_after_apply)
        suggest(advice, "Run", message_format("hugekeep apply"), " as root, and then start it.");
    else
        suggest(advice, "See what stands in the way of its pages with",
                message_format("hugekeep plan --cluster %s", name.text), ".");
}

Advice advice_for(const Report *report, const ClusterReport *cluster, const Activity *activity)
{
    const PoolReport *pool = report_find_pool(report, cluster->page_bytes.value);
    Advice advice = { 0 };

    if (!pool || !cluster->segment_bytes.known || !cluster->max_connections.known) {
        const Reason *why = cluster->sizing_problem.id ? &cluster->sizing_problem : &cluster->reason;
        advice.reason =
            message_format("It cannot be judged (%s).", why->id ? why->cause : "its settings are not known");
        SET(advice.next.text, why->remedy);
        return advice;
    }
    Saving saving = estimate_tables(&advice, cluster, activity, pool->page_bytes);
    judge(&advice, report, cluster, activity, saving);
    suggest_next(&advice, cluster);
    return advice;
}
