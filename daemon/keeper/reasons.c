/* Why a cluster has no pages, in words: the place, the numbers, the cause and the remedy. */
#include <stdarg.h>

#include "base/cgroup.h"
#include "base/file.h"
#include "keeper/round.h"

Reason reason_make(const char *id, const char *format, ...)
{
    Reason reason = { .id = id };
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(reason.words.text, sizeof reason.words.text, format, arguments);
    va_end(arguments);
    return reason;
}

static Path kernel_short_remedy(const Round *round, const Demand *demand)
{
    const Pool *pool = &round->host.pools[demand->pool];

    if (round->errors.count)
        return path_format("The kernel refused the write");
    if (pool->node_count > 1 && round->keeper->config->policy.nodes != NODES_ALL)
        return path_format("Allow more NUMA nodes than `nodes` does (%s), or free memory on them",
                           round->keeper->config->nodes_place);
    if (pool->page_bytes <= MiB(32) && round->keeper->config->drop_caches == DROP_CACHES_ALWAYS)
        return path_format("Memory is too fragmented or too full: reboot with hugekeep enabled");
    if (pool->page_bytes <= MiB(32))
        return path_format("Memory is too fragmented: reboot with hugekeep enabled, or set `drop_caches = "
                           "always` and apply again");
    return path_format("Pages this large can rarely be had after boot: boot with the kernel arguments "
                       "`hugepagesz=%.*s hugepages=%" PRIu64 "`",
                       (int)strlen(SIZE(pool->page_bytes)) - 1, SIZE(pool->page_bytes),
                       pool_persistent(pool) + size_sub(demand->pages, demand->held.in[demand->pool]));
}

Reason shortfall_reason(const Round *round, const Demand *demand, Shortfall shortfall, const char *remedy)
{
    uint64_t page_bytes = round->host.pools[demand->pool].page_bytes, held = demand->held.in[demand->pool];
    Path need = path_format("needs %" PRIu64 " pages of %s (%s)", demand->pages, SIZE(page_bytes),
                            SIZE(size_mul(demand->pages, page_bytes)));
    Path lot = held ? path_format("it keeps the %" PRIu64 " that it had", held)
                    : path_format("reserved none for it");
    SizeText room = size_text(demand->room_bytes);
    const char *id = SHORTFALL_IDS[shortfall];
    const char *at_start = "It gets them when it asks at its next start, or from `hugekeep apply`";

    switch (shortfall) {
    case SHORT_MAX_MEMORY:
        return reason_make(id, "%s, but max_memory allows %s for it; %s. %s or raise max_memory.", need.text,
                           room.text, lot.text, remedy);
    case SHORT_KEEP_AVAILABLE:
        return reason_make(id,
                           "%s, but the available memory less keep_available leaves %s for it; %s. %s or %s.",
                           need.text, room.text, lot.text, remedy,
                           demand->on_small_pages ? "stop it first, which frees the small pages that it is on"
                                                  : "free some memory");
    case SHORT_COMMIT_LIMIT:
        return reason_make(id,
                           "%s, but under vm.overcommit_memory=2 the pool lowers CommitLimit, which leaves "
                           "%s for it; %s. %s or raise vm.overcommit_ratio.",
                           need.text, room.text, lot.text, remedy);
    case SHORT_KERNEL:
        return reason_make(id, "%s, but the kernel did not supply them; %s. %s.", need.text, lot.text,
                           kernel_short_remedy(round, demand).text);
    case SHORT_HEADROOM:
        return reason_make(
            id, "%s; held back, since growing now would leave less than a quarter of RAM available. %s.",
            need.text, at_start);
    case SHORT_SMALL_PAGES:
        return reason_make(id, "%s; held back while it runs on small pages. %s.", need.text, at_start);
    case SHORT_TAKEN:
        return reason_make(id,
                           "%s, but something else has taken or removed pages, which leaves %s for it. %s.",
                           need.text, room.text, at_start);
    case SHORT_HANDS_OFF:
        return reason_make(id, "%s; held back, since %s. %s.", need.text,
                           round->keeper->backing_off ? "another tool keeps changing the pool"
                                                      : "`follow` is off",
                           at_start);
    default:
        return (Reason){ 0 };
    }
}

static Reason page_size_reason(const Round *round, const Cluster *cluster)
{
    char offered[128] = "";

    if (!round->host.pool_count)
        return reason_make("no-hugetlb",
                           "this kernel has no huge page pools; it needs one built with CONFIG_HUGETLBFS");
    FOR_EACH(pool, round->host.pools, round->host.pool_count)
        SET(offered, PATH("%s%s%s", offered, offered[0] ? ", " : "", SIZE(pool->page_bytes)));
    return reason_make("no-page-size",
                       "its huge_page_size is %s, but this kernel offers %s; set one of those, or 0",
                       SIZE(cluster->size.memory.page_bytes), offered);
}

Reason cluster_reason(const Round *round, const Cluster *cluster)
{
    static const char *const dormancies[] = {
        [DORMANT_START_CONF] = "its start.conf does not start it at boot",
        [DORMANT_UNIT] = "its unit is disabled",
        [DORMANT_UPGRADED] = "pg_upgrade has left it behind",
    };
    const char *when_asked = "it gets pages when asked for, by its unit or `hugekeep ask --reserve`";
    const Size *size = &cluster->size;

    switch (cluster_skip(round, cluster)) {
    case SKIPPED_OTHER_USER:
        return reason_make(
            "other-user",
            "belongs to %s; for pages, add that user to [discovery] users, or give it a [cluster] section",
            owner_name(cluster->owner.uid).text);
    case SKIPPED_DISABLED:
        return reason_make("disabled", "has `enabled = no` (%s)", cluster->config.place);
    case SKIPPED_NO_CLUSTER:
        return reason_make(
            "no-such-cluster",
            "no such cluster was found (%s); check the name, or give its data_directory or shared_buffers",
            cluster->config.place ? cluster->config.place : "it was remembered");
    case SKIPPED_RELEASED:
        return reason_make("released", "was released; %s", when_asked);
    case SKIPPED_OFF:
        return reason_make("huge-pages-off", "has huge_pages = off");
    case SKIPPED_SYSV:
        return reason_make(
            "sysv",
            "has shared_memory_type = sysv, with which PostgreSQL uses no huge pages; set it to mmap");
    case SKIPPED_PAGE_SIZE:
        return page_size_reason(round, cluster);
    case SKIPPED_DORMANT:
        return reason_make("not-started-at-boot", "%s; %s", dormancies[cluster->site.dormancy], when_asked);
    case SKIPPED_UNSIZED:
        return size->fault == FAULT_NONE
                   ? (Reason){ 0 }
                   : reason_make(FAULT_IDS[size->fault], "cannot be sized: %s", size->message.text);
    case WANTS_PAGES:
        break;
    }

    const Demand *demand = &round->plan.demands[cluster->record];
    if (demand->shortfall != SHORT_NONE)
        return shortfall_reason(round, demand, demand->shortfall,
                                size->place[0] ? PATH("Lower shared_buffers (%s)", size->place)
                                               : "Lower shared_buffers");
    if (size->fault == FAULT_NONE)
        return (Reason){ 0 };
    return reason_make(FAULT_IDS[size->fault], "%s: %s",
                       size->sizing == SIZING_LAST ? "keeps its last size" : "its size is an estimate",
                       size->message.text);
}

static void warn_of_containers(Round *round)
{
    FOR_EACH(postmaster, round->contained, round->contained_count)
        for (size_t p = 0; p < round->host.pool_count && !postmaster->touches_huge_pages; p++) {
            const Pool *pool = &round->host.pools[p];
            if (!pool->is_default || !round->plan.target.in[p])
                continue;
            CgroupLimit limit = cgroup_limit(tree_root(), postmaster->pid, pool->page_bytes);
            if (limit.limit_bytes == UINT64_MAX)
                words_add_format(
                    &round->warnings,
                    "the PostgreSQL in a container (process %d) is not planned for, and may take free pool "
                    "pages at its next start; give it a [reserve], or set huge_pages = off there",
                    postmaster->pid);
            else if (!limit.fails_cleanly)
                words_add_format(
                    &round->warnings,
                    "the PostgreSQL in a container (process %d) may use only %s of huge pages (%s), so with "
                    "free pages in the pool its next start can die of SIGBUS; set huge_pages = off there, "
                    "raise the limit, or start it through `hugekeep exec`",
                    postmaster->pid, SIZE(limit.limit_bytes), limit.file);
        }
}

/* A cluster may be planned for before it exists, but a typo looks just the same. */
static void warn_of_absent(Round *round)
{
    const Config *config = round->keeper->config;
    const Cluster *unamended = NULL;
    Owner user;

    FOR_EACH(name, config->users.items, config->users.count)
        if (!text_equal(*name, "postgres") && owner_find(*name, &user) < 0)
            words_add_format(&round->warnings, "[discovery] users: there is no user \"%s\"", *name);
    FOR_EACH(cluster, round->clusters, round->cluster_count)
        if (cluster->ours && !cluster->configured)
            unamended = cluster;
    FOR_EACH(cluster, round->clusters, round->cluster_count) {
        const Site *site = &cluster->site;
        if (!cluster->configured || site->exists || site->has_conf || cluster->size.fault == FAULT_MISSING ||
            cluster->size.fault == FAULT_UNREADABLE || cluster_skip(round, cluster) != WANTS_PAGES)
            continue;
        if (cluster->config.data_directory)
            words_add_format(&round->warnings, "%s: no cluster is in %s yet; planning for one to come",
                             cluster->config.place, cluster->config.data_directory);
        else if (unamended)
            words_add_format(&round->warnings,
                             "%s: no cluster is named \"%s\"; planning for one to come, beside %s",
                             cluster->config.place, cluster->name, unamended->name);
    }
}

void round_add_warnings(Round *round)
{
    const Config *config = round->keeper->config;
    const char *group = config->shm_group;
    gid_t gid;

    if (!round->host.pool_count)
        words_add(&round->warnings,
                  "this kernel has no huge page pools (hugetlb); it needs to be built with CONFIG_HUGETLBFS");
    if (!round->host.knobs[KNOB_THP].text[0] && !text_equal(config->thp, "keep"))
        words_add(&round->warnings, "this kernel has no transparent huge pages (" THP_PATH
                                    " is missing), so `thp` is left out");
    if (!text_equal(group, "auto") && !text_equal(group, "keep") && group_find(group, &gid) < 0)
        words_add_format(&round->warnings, "%s: shm_group: there is no group \"%s\", so it is left as it is",
                         config->shm_group_place, group);
    FOR_EACH(cluster, round->clusters, round->cluster_count)
        if (cluster->size.sizing == SIZING_ESTIMATE && cluster->size.warning[0])
            words_add_format(&round->warnings, "%s: %s", cluster->name, cluster->size.warning);
    warn_of_absent(round);
    warn_of_containers(round);
}
