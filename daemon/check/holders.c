#include "check/holders.h"

static bool is_served_cluster(const Report *report, const Holder *holder)
{
    FOR_EACH_IN(cluster, report->clusters)
        if (cluster->managed && text_equal(cluster->name, holder->cluster))
            return true;
    return false;
}

/* A [reserve] is there for others to use. */
static uint64_t pages_beyond_reserves(const Report *report, const PoolReport *pool)
{
    uint64_t pages = pool->others.value;

    FOR_EACH_IN(reserve, report->reserves)
        if (reserve->page_bytes.value == pool->page_bytes)
            pages = size_sub(pages, reserve->pages.value);
    return pages;
}

static const Holder *largest_stranger(const Report *report, const PoolReport *pool)
{
    const Holder *largest = NULL;

    FOR_EACH_IN(holder, pool->holders)
        if (!is_served_cluster(report, holder) && (!largest || holder->pages > largest->pages))
            largest = holder;
    return largest;
}

static Path name_of(const Holder *holder)
{
    if (holder->pid.known)
        return path_format("process %" PRIu64 " (%s, user %s%s%s)", holder->pid.value, holder->command,
                           holder->user, holder->unit[0] ? ", unit " : "", holder->unit);
    return path_format("%s %s (user %s)", holder->kind == HOLDER_SYSV ? "the System V segment" : "the file",
                       holder->place, holder->user);
}

static Path how_to_free(const Holder *holder, const CheckContext *context)
{
    if (holder->kind == HOLDER_UNKNOWN && !context->is_root)
        return path_format("Run `hugekeep status` as root to see what holds them, and end that");
    if (holder->kind == HOLDER_UNKNOWN)
        return path_format(
            "Look for a hugetlbfs with min_size, or for files and segments in a container, and "
            "remove those");
    if (holder->pid.known)
        return path_format("If it should not have them, end it with `kill %" PRIu64 "`", holder->pid.value);
    if (holder->kind == HOLDER_SYSV)
        return path_format("If nothing needs it, remove it with `ipcrm -m %s`", holder->place);
    return path_format("If nothing needs it, remove it with `rm %s`", path_quote(holder->place).text);
}

bool holders_are_to_blame(const Report *report, const ClusterReport *cluster)
{
    const PoolReport *pool = report_find_pool(report, cluster->page_bytes.value);

    return pool && cluster->wants_pages && cluster->lacking_pages &&
           pages_beyond_reserves(report, pool) >= cluster->lacking_pages;
}

Reason holders_blame(const Report *report, const ClusterReport *cluster, const CheckContext *context)
{
    const PoolReport *pool = report_find_pool(report, cluster->page_bytes.value);
    const Holder *holder = holders_are_to_blame(report, cluster) ? largest_stranger(report, pool) : NULL;

    if (!holder)
        return cluster->reason;

    uint64_t held = MIN(holder->pages, pool->others.value), more = pool->others.value - held;
    Path who = holder->kind == HOLDER_UNKNOWN ? path_format("something else") : name_of(holder);
    const char *otherwise = cluster->fits_after_apply
                                ? "Or run " RUN_APPLY ", which adds as many pages again."
                                : "Then run " RUN_APPLY
                                  ". The pool may not grow for both, and `hugekeep plan` names the limit.";
    return reason_make(cluster->reason.id, PATH("%s. %s", how_to_free(holder, context).text, otherwise),
                       "needs %" PRIu64 " pages of %s, and is short of them since %s holds %" PRIu64 "%s%s",
                       cluster->pages.value, SIZE(pool->page_bytes), who.text, held,
                       more ? PATH(", and others %" PRIu64, more) : "",
                       cluster->next_start_on_demand
                           ? "; a start now depends on pages that the kernel makes on demand"
                           : "");
}
