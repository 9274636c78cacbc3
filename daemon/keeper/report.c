/* The outcome of a plan: as JSON, and as notices for the log. */
#include <syslog.h>

#include "base/file.h"
#include "keeper/round.h"
#include "postgres/json.h"

json_t *words_json(const Words *words)
{
    json_t *array = json_array();
    FOR_EACH(word, words->items, words->count)
        json_array_append_new(array, json_text(*word));
    return array;
}

json_t *knob_json(Knob knob, KnobValue value)
{
    return knob == KNOB_SHM_GROUP && value.text[0] ? json_integer(strtoll(value.text, NULL, 10))
                                                   : json_text(value.text);
}

static const Demand *demand_of(const Round *round, const Cluster *cluster)
{
    return cluster->record == NO_RECORD ? NULL : &round->plan.demands[cluster->record];
}

/* What `plan` and `status` both say of a cluster. */
json_t *cluster_json(const Round *round, const Cluster *cluster, const Reason *reason)
{
    static const char *const sizings[] = { NULL, "exact", "estimate", "last" };
    static const char *const modes[] = { "off", "try", "on" };
    const Site *site = &cluster->site;
    const Size *size = &cluster->size;
    bool is_sized = size->sizing != SIZING_NONE;
    bool is_split =
        size->sizing == SIZING_ESTIMATE ? !round->reuses_sizes : size->sizing == SIZING_EXACT && round->focus;
    int pool = is_sized ? host_find_pool(&round->host, size->memory.page_bytes) : -1;
    uint64_t page_bytes = pool >= 0 ? round->host.pools[pool].page_bytes : size->memory.page_bytes;
    uint64_t pages = cluster_pages(round, cluster), overhead_bytes = cluster->config.extension_overhead_bytes;
    unsigned version = size->version ? size->version : site->version;
    json_t *object = json_object();

    json_object_set_new(object, "name", json_text(cluster->name));
    json_object_set_new(object, "data_directory", json_text(site->data_directory));
    json_object_set_new(object, "version", json_count_if(version, version));
    json_object_set_new(
        object, "running",
        json_boolean_if(site->usage.pid || (!site->postponed && site->problem == 0), site->usage.pid));
    json_object_set_new(object, "huge_pages", json_text(is_sized ? modes[size->memory.huge_pages] : NULL));
    json_object_set_new(object, "huge_page_size_bytes", json_count_if(is_sized, size->memory.page_bytes));
    json_object_set_new(object, "shared_buffers_bytes",
                        json_count_if(is_sized, size->memory.shared_buffers_bytes));
    json_object_set_new(object, "shared_buffers_source", json_text(size->place));
    json_object_set_new(object, "extension_bytes", json_count_if(is_split, size->extension_bytes));
    json_object_set_new(object, "segment_bytes", json_count_if(is_sized, size->segment_bytes));
    json_object_set_new(object, "extension_overhead_bytes", json_count(overhead_bytes));
    json_object_set_new(object, "sizing", json_text(sizings[size->sizing]));
    json_object_set_new(object, "sizing_problem_id",
                        json_text(size->fault == FAULT_NONE ? NULL : FAULT_IDS[size->fault]));
    json_object_set_new(object, "sizing_problem",
                        json_text(size->fault == FAULT_NONE ? NULL : size->message.text));
    json_object_set_new(object, "page_bytes", json_count_if(page_bytes, page_bytes));
    json_object_set_new(object, "pages", json_count_if(pool >= 0, pages));
    json_object_set_new(
        object, "rounding_bytes",
        json_count_if(pages, size_sub(size_mul(pages, page_bytes), size->segment_bytes + overhead_bytes)));
    json_object_set_new(object, "managed", json_boolean(cluster->record != NO_RECORD));
    json_object_set_new(object, "reason_id", json_text(reason->id));
    json_object_set_new(object, "reason", json_text(reason->words.text));
    return object;
}

static Reason reserve_reason(const Round *round, const Record *record, const Demand *demand)
{
    uint64_t page_bytes = record->size.memory.page_bytes;

    if (host_find_pool(&round->host, page_bytes) < 0)
        return reason_make("no-page-size", "this kernel has no huge pages%s",
                           page_bytes ? PATH(" of %s", SIZE(page_bytes)) : "");
    return shortfall_reason(round, demand, demand->shortfall, "Lower its size");
}

json_t *reserves_json(const Round *round)
{
    json_t *array = json_array();

    for (size_t i = 0; i < round->plan.demand_count && !round->releasing; i++) {
        const Record *record = &round->state.records[i];
        const Demand *demand = &round->plan.demands[i];
        if (record->kind != DEMAND_RESERVE || !record->size.segment_bytes)
            continue;
        Reason reason = reserve_reason(round, record, demand);
        uint64_t page_bytes =
            demand->pages ? round->host.pools[demand->pool].page_bytes : record->size.memory.page_bytes;
        json_array_append_new(array, json_pack("{so so so so sb so so}", "name", json_text(record->name),
                                               "size_bytes", json_count(record->size.segment_bytes),
                                               "page_bytes", json_count_if(page_bytes, page_bytes), "pages",
                                               json_count_if(demand->pages, demand->pages), "granted",
                                               demand->covered, "reason_id", json_text(reason.id), "reason",
                                               json_text(reason.words.text)));
    }
    return array;
}

json_t *memory_json(const Round *round)
{
    const Host *host = &round->host;
    const Policy *policy = &round->keeper->config->policy;

    return json_pack("{so so so so so so}", "total_bytes", json_count(host->memory_bytes), "available_bytes",
                     json_count(host->available_bytes), "max_memory_bytes",
                     json_count(amount_bytes(policy->max_memory, host->memory_bytes)), "keep_available_bytes",
                     json_count(amount_bytes(policy->keep_available, host->memory_bytes)),
                     "commit_limit_bytes", json_count_if(host->strict_overcommit, host->commit_limit_bytes),
                     "committed_bytes", json_count_if(host->strict_overcommit, host->committed_bytes));
}

static json_t *planned_pool_json(const Round *round, size_t p)
{
    const Pool *pool = &round->host.pools[p];
    uint64_t shares[NODES_MAX], target = round->plan.target.in[p], needed = 0;
    json_t *nodes = json_array();

    plan_shares(&round->plan, p, round->nodes, shares);
    for (size_t i = 0; i < pool->node_count; i++)
        json_array_append_new(nodes,
                              json_pack("{si so so}", "node", pool->nodes[i].id, "current",
                                        json_count(size_sub(pool->nodes[i].total, pool->nodes[i].surplus)),
                                        "target", json_count(shares[i])));
    FOR_EACH(demand, round->plan.demands, round->plan.demand_count)
        needed += demand->kind == DEMAND_LOAN ? 0 : demand->held.in[p];
    return json_pack("{so sb so so so so so so}", "page_bytes", json_count(pool->page_bytes), "default",
                     pool->is_default, "current", json_count(pool_persistent(pool)), "target",
                     json_count(target), "granted", json_count(needed), "others",
                     json_count(round->plan.others.in[p]), "inherited",
                     json_count(round->plan.ledgers[p].baseline), "nodes", nodes);
}

static bool goes_without(const Round *round, const Cluster *cluster)
{
    Skip skip = cluster_skip(round, cluster);
    return skip == SKIPPED_UNSIZED || skip == SKIPPED_PAGE_SIZE ||
           (skip == WANTS_PAGES && !round->plan.demands[cluster->record].covered);
}

json_t *round_report(const Round *round)
{
    json_t *clusters = json_array(), *pools = json_array(), *changes = json_array(),
           *reserves = reserves_json(round), *reserve;
    bool is_short = false;
    size_t index;

    FOR_EACH(cluster, round->clusters, round->releasing ? 0 : round->cluster_count) {
        const Demand *demand = demand_of(round, cluster);
        Reason reason = cluster_reason(round, cluster);
        json_t *object = cluster_json(round, cluster, &reason);
        json_object_set_new(object, "granted", json_boolean(demand && demand->covered));
        json_array_append_new(clusters, object);
        is_short |= goes_without(round, cluster);
    }
    json_array_foreach(reserves, index, reserve)
        is_short |= !json_true_at(reserve, "granted");
    for (size_t p = 0; p < round->host.pool_count; p++)
        json_array_append_new(pools, planned_pool_json(round, p));
    FOR_EACH(change, round->changes, round->change_count)
        json_array_append_new(changes, json_pack("{ss ss ss}", "path", change->path, "from",
                                                 change->from.text, "to", change->to.text));

    return json_pack("{so so so so so so sb sb so so so}", "thp_wanted",
                     knob_json(KNOB_THP, knob_wanted(round, KNOB_THP)), "shm_group_wanted",
                     knob_json(KNOB_SHM_GROUP, knob_wanted(round, KNOB_SHM_GROUP)), "clusters", clusters,
                     "reserves", reserves, "pools", pools, "changes", changes, "changed",
                     round->change_count > 0, "short", is_short, "memory", memory_json(round), "warnings",
                     words_json(&round->warnings), "errors", words_json(&round->errors));
}

static void announce(const Round *round, int level, const char *name, const Demand *demand, const char *text)
{
    AUTO_FREE char *line = text_format("%s%s%s", name ? name : "", name ? ": " : "", text);
    bool has_pages = demand && demand->pages;

    round_notify(round, &(Notice){ NOTICE_RESULT, level, line, name,
                                   has_pages ? round->host.pools[demand->pool].page_bytes : 0,
                                   has_pages ? demand->pages : 0, 0 });
}

static bool is_news(const Record *record, const Demand *demand)
{
    return demand->shortfall != record->shortfall ||
           (demand->covered && demand->pages > demand->had.in[demand->pool]);
}

/* Before round_commit(). Unattended rounds tell only what is new. */
void round_announce(const Round *round)
{
    bool tells_all = round->mode == PLAN_FULL || !round->state.has_account;

    FOR_EACH(cluster, round->clusters, round->cluster_count) {
        const Demand *demand = demand_of(round, cluster);
        if (!tells_all && cluster != round->asked && !cluster->has_new_fault &&
            !(demand && is_news(&round->state.records[cluster->record], demand)))
            continue;
        Reason reason = cluster_reason(round, cluster);
        if (demand && demand->covered)
            announce(round, LOG_INFO, cluster->name, demand,
                     PATH("has %" PRIu64 " pages of %s for a segment of %s", demand->pages,
                          SIZE(round->host.pools[demand->pool].page_bytes),
                          SIZE(cluster->size.segment_bytes)));
        if (reason.id)
            announce(round, goes_without(round, cluster) || cluster->size.fault ? LOG_WARNING : LOG_INFO,
                     cluster->name, demand, reason.words.text);
    }
    FOR_EACH(demand, round->plan.demands, round->plan.demand_count) {
        const Record *record = &round->state.records[demand - round->plan.demands];
        if (record->kind == DEMAND_CLUSTER || !record->size.segment_bytes ||
            (!tells_all && !is_news(record, demand)))
            continue;
        Reason reason = reserve_reason(round, record, demand);
        announce(round, reason.id ? LOG_WARNING : LOG_INFO, record->name, demand,
                 reason.id ? reason.words.text
                           : PATH("has %" PRIu64 " pages of %s", demand->pages,
                                  SIZE(round->host.pools[demand->pool].page_bytes)));
    }
    FOR_EACH(change, round->changes, round->change_count)
        announce(round, LOG_NOTICE, NULL, NULL,
                 PATH("%s: %s -> %s", change->path, change->from.text, change->to.text));
    FOR_EACH(warning, round->warnings.items, tells_all || round->change_count ? round->warnings.count : 0)
        announce(round, LOG_WARNING, NULL, NULL, *warning);
    FOR_EACH(text, round->errors.items, round->errors.count)
        announce(round, LOG_ERR, NULL, NULL, *text);
}
