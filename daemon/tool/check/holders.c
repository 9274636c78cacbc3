/* Whether a cluster is short because something else holds the pool's pages, and who that is. */
#include "tool/check/checks.h"

static bool is_served_cluster(const Report *report, const Holder *holder)
{
    FOR_EACH_IN(cluster, report->clusters)
        if (cluster->managed && text_equal(cluster->name, holder->cluster))
            return true;
    return false;
}

/* The pages of the pool's [reserve] sections. Others are meant to use those, so they are not blamed for them.
 */
static uint64_t reserved_pages(const Report *report, const PoolReport *pool)
{
    uint64_t pages = 0;

    FOR_EACH_IN(reserve, report->reserves)
        if (reserve->page_bytes.value == pool->page_bytes)
            pages = size_add(pages, reserve->pages.value);
    return pages;
}

static const Holder *largest_other_holder(const Report *report, const PoolReport *pool)
{
    const Holder *largest = NULL;

    FOR_EACH_IN(holder, pool->holders)
        if (!is_served_cluster(report, holder) && (!largest || holder->pages > largest->pages))
            largest = holder;
    return largest;
}

static Message name_of(const Holder *holder)
{
    if (holder->pid.known)
        return message_format("process %" PRIu64 " (%s, user %s%s%s)", holder->pid.value, holder->command,
                              holder->user, holder->unit[0] ? ", unit " : "", holder->unit);
    return message_format("%s %s (user %s)",
                          holder->kind == HOLDER_SYSV ? "the System V segment" : "the file", holder->place,
                          holder->user);
}

/* A segment or a file outlasts the processes that map it. */
static Message how_to_remove(const Holder *holder)
{
    if (holder->kind == HOLDER_SYSV && holder->place[0])
        return message_format("remove the segment with `ipcrm -m %s`", holder->place);
    if (holder->kind == HOLDER_FILE && holder->place[0] && !text_ends_with(holder->place, " (deleted)"))
        return message_format("remove the file with `rm %s`", path_quote(holder->place).text);
    return message_format("%s",
                          holder->kind == HOLDER_MAPPING ? "" : "remove what `hugekeep status` then lists");
}

/* The remedy names a process to end or a file to remove only where that is surely not wanted. With a
 * [reserve], the largest holder may be the very program that the reserve is for. */
static Message how_to_free(const Holder *holder, bool has_reserve, const CheckContext *context)
{
    Message removal = how_to_remove(holder);

    if (holder->kind == HOLDER_UNKNOWN || holder->cluster[0] || has_reserve)
        return message_format(
            "Run `hugekeep status`%s to see the holders, and stop one that should not have pages",
            context->is_root ? "" : " as root");
    if (!holder->pid.known)
        return message_format("If nothing needs it, %s", removal.text);
    return message_format("If that process should not have the pages, end it with `kill %" PRIu64 "`%s%s",
                          holder->pid.value, removal.text[0] ? " and " : "", removal.text);
}

bool holders_are_to_blame(const Report *report, const ClusterReport *cluster)
{
    const PoolReport *pool = report_find_pool(report, cluster->page_bytes.value);

    return pool && cluster->wants_pages && cluster->lacking_pages &&
           size_sub(pool->others.value, reserved_pages(report, pool)) >= cluster->lacking_pages;
}

Reason holders_blame(const Report *report, const ClusterReport *cluster, const CheckContext *context)
{
    const PoolReport *pool = report_find_pool(report, cluster->page_bytes.value);
    const Holder *holder = holders_are_to_blame(report, cluster) ? largest_other_holder(report, pool) : NULL;

    if (!holder)
        return cluster->reason;

    uint64_t held = MIN(holder->pages, pool->others.value), more = pool->others.value - held;
    Message who = holder->kind == HOLDER_UNKNOWN ? message_format("something else") : name_of(holder);
    const char *otherwise =
        cluster->fits_after_apply ? "Or run " RUN_APPLY " to add more." : "Then run " RUN_APPLY ".";
    return reason_make(
        cluster->reason.id,
        MESSAGE("%s. %s", how_to_free(holder, reserved_pages(report, pool), context).text, otherwise),
        "needs %s, and is short of them since %s holds %" PRIu64 "%s%s",
        PAGES(cluster->pages.value, pool->page_bytes), who.text, held,
        more ? MESSAGE(" pages and other holders %" PRIu64, more) : "",
        cluster->next_start_on_demand
            ? "; its start can still try for the missing pages, which the kernel makes on demand"
            : "");
}
