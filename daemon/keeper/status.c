/* Pools and clusters as they are now. */
#include "base/cgroup.h"
#include "base/file.h"
#include "keeper/round.h"
#include "postgres/json.h"

json_t *pools_json(const Host *host)
{
    json_t *pools = json_array();

    FOR_EACH(pool, host->pools, host->pool_count) {
        json_t *nodes = json_array();
        FOR_EACH(node, pool->nodes, pool->node_count)
            json_array_append_new(nodes, json_pack("{si so so so}", "node", node->id, "total",
                                                   json_count(node->total), "free", json_count(node->free),
                                                   "surplus", json_count(node->surplus)));
        json_array_append_new(
            pools, json_pack("{so so so so so so so sb so}", "page_bytes", json_count(pool->page_bytes),
                             "total", json_count(pool->total), "free", json_count(pool->free), "reserved",
                             json_count(pool->reserved), "surplus", json_count(pool->surplus), "available",
                             json_count(pool_available(pool)), "overcommit", json_count(pool->overcommit),
                             "default", pool->is_default, "nodes", nodes));
    }
    return pools;
}

static json_t *nodes_json(const Host *host, const Usage *usage)
{
    if (!usage->pid || !host->pool_count)
        return json_null();

    json_t *ids = json_array();
    FOR_EACH(node, host->pools[0].nodes, host->pools[0].node_count)
        if (nodes_have(usage->nodes, node->id))
            json_array_append_new(ids, json_integer(node->id));
    return ids;
}

static json_t *cgroup_json(const Round *round, pid_t pid, uint64_t page_bytes)
{
    int pool = host_find_pool(&round->host, page_bytes);
    if (!pid || pool < 0)
        return json_null();

    CgroupLimit limit = cgroup_limit(tree_root(), pid, round->host.pools[pool].page_bytes);
    if (limit.limit_bytes == UINT64_MAX)
        return json_null();
    return json_pack("{so so so sb}", "file", json_text(limit.file), "limit_bytes",
                     json_count(limit.limit_bytes), "used_bytes",
                     json_count(limit.limit_bytes - limit.room_bytes), "fails_cleanly", limit.fails_cleanly);
}

static json_t *containers_json(const Round *round)
{
    json_t *containers = json_array();

    FOR_EACH(postmaster, round->contained, round->contained_count)
        json_array_append_new(containers, json_pack("{si sb so}", "pid", postmaster->pid, "on_huge_pages",
                                                    postmaster->touches_huge_pages, "cgroup",
                                                    cgroup_json(round, postmaster->pid, 0)));
    return containers;
}

/* For a server whose mappings are hidden: too few pages are in use for it to be on them. */
static bool cannot_be_on_huge_pages(const Round *round, const Cluster *cluster)
{
    int pool = host_find_pool(&round->host, cluster->size.memory.page_bytes);
    return pool >= 0 && round->plan.others.in[pool] < cluster_pages(round, cluster);
}

static json_t *cluster_status(const Round *round, const Cluster *cluster)
{
    const Usage *usage = &cluster->site.usage;
    Fit fit = cluster_fit(round, cluster, NULL);
    Reason reason = fit.fits ? cluster_reason(round, cluster) : fit.reason;
    json_t *object = cluster_json(round, cluster, &reason);
    bool wants_a_pool = cluster_pages(round, cluster) || cluster_skip(round, cluster) == SKIPPED_PAGE_SIZE;
    bool has_changed_since = cluster->size.sizing == SIZING_LAST && cluster->size.fault == FAULT_CONFIG;
    bool is_proven = usage->settled || usage->huge_bytes;
    bool is_hidden = usage->pid && !usage->visible;
    bool touches = is_hidden && process_touches_huge_pages(usage->pid);
    bool is_known = is_proven || touches || (is_hidden && cannot_be_on_huge_pages(round, cluster));

    json_object_set_new(object, "pid", json_count_if(usage->pid, (uint64_t)usage->pid));
    json_object_set_new(object, "on_huge_pages", json_boolean_if(is_known, usage->huge_bytes || touches));
    json_object_set_new(object, "mapped_page_bytes", json_count_if(usage->huge_bytes, usage->page_bytes));
    json_object_set_new(object, "mapped_pages",
                        json_count_if(is_proven, pages_for(usage->huge_bytes, usage->page_bytes)));
    json_object_set_new(object, "wants_pages", json_boolean(cluster_skip(round, cluster) == WANTS_PAGES));
    json_object_set_new(object, "next_start_fits",
                        json_boolean_if(wants_a_pool && !(fit.fits && has_changed_since), fit.fits));
    json_object_set_new(object, "nodes", nodes_json(&round->host, usage));
    json_object_set_new(object, "cgroup",
                        cgroup_json(round, usage->pid,
                                    usage->page_bytes ? usage->page_bytes : cluster->size.memory.page_bytes));
    json_object_set_new(object, "text_bytes", json_count_if(usage->visible, usage->text_bytes));
    json_object_set_new(object, "text_huge_bytes", json_count_if(usage->visible, usage->text_huge_bytes));
    return object;
}

/* Pages that nothing uses, and that nothing is planned to. */
static uint64_t idle_pages(const Round *round, size_t p)
{
    uint64_t planned[DEMAND_LOAN + 1] = { 0 };

    FOR_EACH(demand, round->plan.demands, round->plan.demand_count) {
        uint64_t need = demand->pool == p && demand->held.in[p] >= demand->pages ? demand->pages : 0;
        planned[demand->kind] +=
            MAX(demand->mapped.in[p], demand->rule == GRANT_LIVE ? demand->held.in[p] : need);
    }
    return size_sub(round->host.pools[p].total,
                    planned[DEMAND_CLUSTER] +
                        MAX(round->plan.others.in[p] + planned[DEMAND_LOAN], planned[DEMAND_RESERVE]));
}

/* What the clusters' next starts and the reserves need, whether or not they can have it. */
static uint64_t needed_pages(const Round *round, size_t p)
{
    uint64_t pages = 0;

    FOR_EACH(demand, round->plan.demands, round->plan.demand_count)
        if (demand->pool == p && demand->kind != DEMAND_LOAN)
            pages = size_add(pages, demand->pages);
    return pages;
}

static const char *missing_group(const Config *config)
{
    const char *name = config->shm_group;
    gid_t gid;

    return text_equal(name, "auto") || text_equal(name, "keep") || group_find(name, &gid) == 0 ? NULL : name;
}

json_t *round_status(const Round *round)
{
    json_t *status = json_object(), *pools = pools_json(&round->host), *clusters = json_array(), *pool;
    bool all_are_sized = true;
    size_t p;

    FOR_EACH(cluster, round->clusters, round->cluster_count)
        all_are_sized &= cluster_skip(round, cluster) != SKIPPED_UNSIZED;
    json_array_foreach(pools, p, pool) {
        json_object_set_new(pool, "others", json_count(round->plan.others.in[p]));
        json_object_set_new(pool, "inherited", json_count(round->plan.ledgers[p].baseline));
        json_object_set_new(pool, "idle", json_count_if(all_are_sized, idle_pages(round, p)));
        json_object_set_new(pool, "needed", json_count_if(all_are_sized, needed_pages(round, p)));
    }
    FOR_EACH(cluster, round->clusters, round->cluster_count)
        json_array_append_new(clusters, cluster_status(round, cluster));

    json_object_set_new(status, "pools", pools);
    json_object_set_new(status, "thp", knob_json(KNOB_THP, round->host.knobs[KNOB_THP]));
    json_object_set_new(status, "thp_wanted", knob_json(KNOB_THP, knob_wanted(round, KNOB_THP)));
    json_object_set_new(status, "shm_group", knob_json(KNOB_SHM_GROUP, round->host.knobs[KNOB_SHM_GROUP]));
    json_object_set_new(status, "shm_group_wanted",
                        knob_json(KNOB_SHM_GROUP, knob_wanted(round, KNOB_SHM_GROUP)));
    json_object_set_new(status, "shm_group_missing", json_text(missing_group(round->keeper->config)));
    json_object_set_new(status, "clusters", clusters);
    json_object_set_new(status, "containers", containers_json(round));
    json_object_set_new(status, "reserves", reserves_json(round));
    json_object_set_new(status, "memory", memory_json(round));
    json_object_set_new(status, "daemon", json_boolean(round->keeper->is_daemon));
    json_object_set_new(status, "daemon_error", json_null());
    json_object_set_new(status, "backing_off", json_boolean(round->keeper->backing_off));
    json_object_set_new(status, "config_error", json_text(round->keeper->config_error));
    json_object_set_new(status, "warnings", words_json(&round->warnings));
    return status;
}
