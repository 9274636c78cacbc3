/* A shortfall in words: the numbers, the cause, the neighbours in the way, and the remedy. */
#include "plan/steps.h"

#include <ctype.h>
#include <limits.h>

/* The neighbours whose unmapped pages a cluster would get if its priority were higher. */
typedef struct {
    const Verdict *largest;
    size_t count;
    uint64_t bytes;
    int priority; /* the highest */
} Blockers;

static const char *name_of(const Verdict *verdict)
{
    return verdict->record.identity.name;
}

static uint64_t unmapped_bytes(const Host *host, const Verdict *verdict)
{
    return size_sub(host_bytes_of(host, &verdict->share.held), host_bytes_of(host, &verdict->mapped));
}

static Blockers find_blockers(const Host *host, const Verdicts *verdicts, const Verdict *verdict)
{
    Blockers blockers = { .priority = verdict->priority };

    FOR_EACH_IN(other, *verdicts) {
        uint64_t bytes = unmapped_bytes(host, other);
        bool can_yield = other->consumer && other->need && !other->is_about_to_map;
        if (other == verdict || !bytes || !can_yield || other->priority < verdict->priority ||
            other->priority == INT_MAX)
            continue;
        if (!blockers.largest || bytes > unmapped_bytes(host, blockers.largest))
            blockers.largest = other;
        blockers.count++;
        blockers.bytes = size_add(blockers.bytes, bytes);
        blockers.priority = MAX(blockers.priority, other->priority);
    }
    return blockers;
}

static uint64_t neighbours_bytes(const Host *host, const Verdicts *verdicts, const Verdict *verdict)
{
    uint64_t bytes = 0;

    FOR_EACH_IN(other, *verdicts)
        if (other != verdict)
            bytes = size_add(bytes, host_bytes_of(host, &other->share.held));
    return bytes;
}

/* The first half of a remedy, such as "lower shared_buffers to 1420MB, or ". The caller adds the second. It
 * is "" if no smaller size would fit. The segment shrinks by more than shared_buffers does, so the value that
 * is named is sure to fit. */
static Message how_to_need_less(const Verdict *verdict, uint64_t need_bytes, uint64_t room_bytes)
{
    const Size *size = &verdict->size;
    uint64_t fitting_mb = size_sub(size->memory.shared_buffers_bytes, need_bytes - room_bytes) / MiB(1);

    if (verdict_kind(verdict) == CONSUMER_ALLOCATION && room_bytes)
        return message_format("ask for no more than %" PRIu64
                              "MB (as the --size of `hugekeep ask`, or as a server's shared memory), or ",
                              room_bytes / MiB(1));
    if (verdict_kind(verdict) == CONSUMER_RESERVE && room_bytes)
        return message_format("lower `size` to %" PRIu64 "MB in its [reserve] section of hugekeep.conf, or ",
                              room_bytes / MiB(1));
    /* A value that is far too large, as by a typo, says nothing of what the rest of a smaller segment needs.
     */
    if (!fitting_mb && room_bytes && size->memory.shared_buffers_bytes > 2 * room_bytes)
        return message_format("lower shared_buffers to well under %s, or ", SIZE(room_bytes));
    if (!fitting_mb)
        return (Message){ "" };
    return message_format(
        "lower shared_buffers%s to %" PRIu64 "MB, or ",
        size->place[0] && !text_equal(size->place, "-c") ? MESSAGE(" (%s)", size->place) : "", fitting_mb);
}

static Message what_it_has(const Verdict *verdict, const Share *share)
{
    uint64_t held = share->held.in[verdict->pool];

    /* A consumer can have a shortfall though a claim for its whole need is held: something has lowered the
     * pool, which could not grow back. */
    if (held >= verdict->need)
        return message_format("the pool has lost some that were set aside for it");
    return held ? message_format("it keeps the %" PRIu64 " pages that it had", held)
                : message_format("none are set aside for it");
}

Message explain_taker(const Verdict *verdict)
{
    const Verdict *taker = verdict->taker;
    size_t p = verdict->pool;

    if (!taker)
        return (Message){ "" };
    return message_format("; its neighbour %s has mapped %" PRIu64 " pages beyond its own share",
                          name_of(taker), taker->mapped.in[p] - taker->record.promised.in[p]);
}

/* A clause that ends with what the limit leaves for the consumer. */
static Message describe_limit(const Intent *intent, ReasonId limit, uint64_t room_bytes, uint64_t page_bytes)
{
    uint64_t max_bytes = intent->limits.max_memory_bytes;

    if (limit == REASON_COMMIT_LIMIT)
        return message_format("the kernel's commit limit (vm.overcommit_memory=2) leaves %s for it",
                              SIZE(room_bytes));
    if (limit != REASON_MAX_MEMORY)
        return message_format(
            "the host's available memory, less what keep_available holds back, leaves %s for it",
            SIZE(room_bytes));
    if (room_bytes + page_bytes > max_bytes)
        return message_format("max_memory allows %s for it", SIZE(room_bytes));
    return message_format("max_memory allows %s in all, which leaves %s for it", SIZE(max_bytes),
                          SIZE(room_bytes));
}

/* The advice on how to get past `limit`, which has refused the consumer's need. `enough_bytes` is a
 * max_memory that is large enough for this consumer and its neighbours. */
static Message how_to_lift_limit(const Host *host, const Verdict *verdict, ReasonId limit,
                                 uint64_t lacking_bytes, uint64_t enough_bytes)
{
    if (limit == REASON_MAX_MEMORY && enough_bytes >= host->memory_bytes)
        return message_format("check its settings for a typo, since the host has only %s of memory",
                              SIZE(host->memory_bytes));
    if (limit == REASON_MAX_MEMORY)
        return message_format("raise max_memory to %" PRIu64 "MB under [pool] in hugekeep.conf",
                              pages_for(enough_bytes, MiB(1)));
    if (limit == REASON_COMMIT_LIMIT)
        return message_format("raise vm.overcommit_kbytes with the `sysctl` command that `hugekeep check` "
                              "lists under commit-limit");
    if (verdict_is_on_small_pages(verdict))
        return message_format("stop %s for a moment, which frees the small pages that it is on",
                              name_of(verdict));
    return message_format("free %s of memory", SIZE(lacking_bytes));
}

static Reason explain_limit(const Conditions *conditions, const Verdicts *verdicts, const Verdict *verdict,
                            const Share *share, const char *need)
{
    const Host *host = conditions->host;
    const Verdict *taker = verdict->taker;
    ReasonId limit = share->shortfall;
    uint64_t others = conditions->ledgers[verdict->pool].others;
    uint64_t max_bytes = conditions->intent->limits.max_memory_bytes;
    Message holders = { "" };
    Blockers blockers = find_blockers(host, verdicts, verdict);
    uint64_t page_bytes = host->pools[verdict->pool].page_bytes;
    uint64_t need_bytes = size_mul(verdict->need, page_bytes);
    uint64_t room_bytes = share->room_bytes / page_bytes * page_bytes;
    uint64_t lacking_bytes = size_sub(need_bytes, room_bytes),
             beside_bytes = neighbours_bytes(host, verdicts, verdict);
    uint64_t enough_bytes =
        MAX(size_add(max_bytes, lacking_bytes), size_add(need_bytes, beside_bytes + others * page_bytes));
    Message less = how_to_need_less(verdict, need_bytes, MIN(room_bytes, need_bytes)),
            neighbours = explain_taker(verdict), outrank = { "" };
    Message lift = how_to_lift_limit(host, verdict, limit, lacking_bytes, enough_bytes);

    if (taker) {
        less = message_format("undo the change that made its neighbour %s larger and restart that one, or ",
                              name_of(taker));
    } else if (verdict_kind(verdict) == CONSUMER_CLUSTER && blockers.count &&
               size_add(share->room_bytes, blockers.bytes) >= need_bytes) {
        Message names =
            message_format("%s%s", name_of(blockers.largest), blockers.count > 1 ? " and others" : "");
        neighbours = message_format(" beside the %s set aside for %s", SIZE(blockers.bytes), names.text);
        outrank = message_format(
            " Or, to take the pages of %s, set `priority = %d` under [cluster %s] in hugekeep.conf.",
            names.text, blockers.priority + 1, name_of(verdict));
    } else if (verdict_kind(verdict) == CONSUMER_CLUSTER && limit == REASON_MAX_MEMORY && beside_bytes) {
        neighbours = message_format(" beside the %s set aside for its neighbours", SIZE(beside_bytes));
    }
    if (!taker && verdict_kind(verdict) == CONSUMER_CLUSTER &&
        others >= verdict_lacks_within_limits(verdict, share, host)) {
        holders = message_format("other processes have mapped %" PRIu64 " pages, and ", others);
        less = message_format(
            "stop the programs that should not have them (`hugekeep status` lists them), or %s", less.text);
    }
    /* Under `plan` the settings may be only imagined, and then there is nothing to apply. */
    bool is_imagined = verdict->consumer && verdict->consumer->is_imagined;
    const char *then = is_imagined ? "" : " Then run " RUN_APPLY ".";
    if (verdict_kind(verdict) == CONSUMER_ALLOCATION)
        then =
            " After a change to hugekeep.conf, run " RUN_APPLY ". Then ask again, or start the server again.";
    Message remedy = message_format("%s%s.%s%s", less.text, lift.text, outrank.text, then);
    remedy.text[0] = (char)toupper(remedy.text[0]);
    return reason_make(limit, remedy.text, "%s, but %s%s%s; %s", need, holders.text,
                       describe_limit(conditions->intent, limit, room_bytes, page_bytes).text,
                       neighbours.text, what_it_has(verdict, share).text);
}

static Message remedy_for_short_kernel(const Conditions *conditions, const Verdict *verdict)
{
    const Pool *pool = &conditions->host->pools[verdict->pool];
    const Policy *policy = &conditions->intent->policy;
    SizeText page_size = size_text(pool->page_bytes);

    if (conditions->intent->outcome.pools[verdict->pool].growth == STOP_REFUSED)
        return message_format(
            "The kernel refused to resize the pool, as it does in a container. Run " RUN_APPLY
            " on the host; it names the file and the error.");
    if (pool->node_count > 1 && policy->nodes != NODES_ALL)
        return message_format(
            "Allow more NUMA nodes than `nodes` does (%s), or free memory on them. Then run " RUN_APPLY ".",
            policy->nodes_place);
    if (pool->page_bytes > MiB(32))
        return message_format("Pages this large can rarely be had after boot: boot with the kernel arguments "
                              "`hugepagesz=%.*s hugepages=%" PRIu64 "`.",
                              (int)strlen(page_size.text) - 1, page_size.text,
                              pool_persistent(pool) +
                                  size_sub(verdict->need, verdict->record.grant.in[verdict->pool]));
    if (policy->drop_caches == DROP_CACHES_ALWAYS)
        return message_format("Memory is too fragmented or too full. Reboot: the hugekeep service then makes "
                              "the pages before memory is in use.");
    return message_format("Memory is too fragmented. Set `drop_caches = always` under [pool] in "
                          "hugekeep.conf and run " RUN_APPLY ", or reboot.");
}

static bool start_gets_pages(const Intent *intent, const Verdict *verdict)
{
    return verdict->consumer && verdict->consumer->restart.asks && intent->is_daemon &&
           !intent->policy.observe;
}

static Message how_to_restart(const Intent *intent, const Verdict *verdict)
{
    Message restart =
        restart_phrase(name_of(verdict), verdict->consumer ? verdict->consumer->restart.command : "");

    /* A plain restart is enough if that start asks the daemon for its pages. Under huge_pages = on the advice
     * is still to run `apply` first, since a shortage that shows only during the start would leave the server
     * down. */
    if (start_gets_pages(intent, verdict) && verdict->size.memory.huge_pages != HUGE_PAGES_ON)
        return message_format("When it suits you, %s; that start gets its pages.", restart.text);
    return message_format("Run " RUN_APPLY ", and if that succeeds, %s. Until the restart the host holds its "
                          "shared memory twice, once in the new pages, so do it soon.",
                          restart.text);
}

Reason explain_shortfall(const Conditions *conditions, const Verdicts *verdicts, const Verdict *verdict,
                         const Share *share)
{
    ReasonId shortfall = share->shortfall;
    uint64_t page_bytes = conditions->host->pools[verdict->pool].page_bytes;
    Message need = message_format("needs %s (%s)", PAGES(verdict->need, page_bytes),
                                  SIZE(size_mul(verdict->need, page_bytes)));
    const char *again =
        verdict_kind(verdict) == CONSUMER_ALLOCATION ? "Ask again." : "Run " RUN_APPLY " again.";
    const char *later = start_gets_pages(conditions->intent, verdict)
                            ? "Its unit asks for them at its next start. To have them now, run " RUN_APPLY "."
                            : "Run " RUN_APPLY ".";

    if (verdict_may_be_left_behind(verdict) && upgrade_find_elder(verdicts, verdict) == verdict)
        return reason_make(
            shortfall,
            "There is nothing to fix: start the one that is to be in service, and it gets the pages.",
            "%s; it is the old cluster of a pg_upgrade, and shares its pages with the new one", need.text);
    switch (shortfall) {
    case REASON_KERNEL_SHORT:
        return reason_make(shortfall, remedy_for_short_kernel(conditions, verdict).text,
                           "%s, but the kernel did not supply them; %s", need.text,
                           what_it_has(verdict, share).text);
    case REASON_INTERRUPTED:
        return reason_make(shortfall, again, "%s, but the pool's growth was interrupted; %s", need.text,
                           what_it_has(verdict, share).text);
    case REASON_DEADLINE:
        return reason_make(shortfall, MESSAGE("%s Growth is quickest at boot.", again),
                           "%s, but the pool's growth ran out of time; %s", need.text,
                           what_it_has(verdict, share).text);
    case REASON_HELD_BACK_FOR_MEMORY:
        return reason_make(shortfall, later,
                           "%s; the daemon does not add them by itself, since less than a quarter of RAM "
                           "would stay available",
                           need.text);
    case REASON_HELD_BACK_WHILE_RUNNING:
        return reason_make(shortfall, how_to_restart(conditions->intent, verdict).text,
                           "is not using huge pages yet, and its restart %s", need.text);
    case REASON_NOT_FOLLOWING:
        if (conditions->intent->policy.observe)
            return reason_make(shortfall, "To have them set aside once, run " RUN_APPLY ".",
                               "%s; the daemon adds none, since it has `observe = yes`", need.text);
        if (!conditions->intent->policy.follow)
            return reason_make(shortfall, later,
                               "%s; the daemon does not add them by itself, since it has `follow = no`",
                               need.text);
        return reason_make(
            shortfall, "Stop whatever writes nr_hugepages, such as a cron job. Then run " RUN_APPLY ".",
            "%s; the daemon does not add them by itself, since another tool keeps changing the pool",
            need.text);
    case REASON_PAGES_TAKEN:
        return reason_make(shortfall, later,
                           "%s, but something else has taken or removed pages, which leaves %s for it%s",
                           need.text, SIZE(share->room_bytes), explain_taker(verdict).text);
    default:
        return explain_limit(conditions, verdicts, verdict, share, need.text);
    }
}
