#include "report/report.h"

#include "report/shape.h"

const PoolReport *report_find_pool(const Report *report, uint64_t page_bytes)
{
    FOR_EACH_IN(pool, report->pools)
        if (page_bytes ? pool->page_bytes == page_bytes : pool->is_default)
            return pool;
    return NULL;
}

static PoolReport pool_report(const Pool *pool)
{
    PoolReport report = {
        .page_bytes = pool->page_bytes,
        .is_default = pool->is_default,
        .total = pool->total,
        .free = pool->free,
        .reserved = pool->reserved,
        .surplus = pool->surplus,
        .available = pool_available(pool),
        .overcommit = pool->overcommit,
    };

    FOR_EACH(node, pool->nodes, pool->node_count)
        *ADD_TO(report.nodes) = (NodeReport){
            .node = node->id, .total = node->total, .free = node->free, .surplus = node->surplus
        };
    return report;
}

Report report_of_pools(const Host *host)
{
    Report report = { 0 };

    FOR_EACH(pool, host->pools, host->pool_count)
        *ADD_TO(report.pools) = pool_report(pool);
    return report;
}

bool report_what_if_is_refused(const Report *report)
{
    const ClusterReport *cluster = report_find_what_if(report);
    return cluster && cluster->sizing_problem.id == REASON_CONFIG_ERROR;
}

/* Anyone's server can take any name, so of several, the one that hugekeep serves. */
const ClusterReport *report_find_cluster(const Report *report, const char *name)
{
    const ClusterReport *found = NULL;

    FOR_EACH_IN(cluster, report->clusters)
        if (text_equal(cluster->name, name) && (!found || cluster->managed > found->managed))
            found = cluster;
    return found;
}

const ClusterReport *report_find_what_if(const Report *report)
{
    FOR_EACH_IN(cluster, report->clusters)
        if (cluster->what_if)
            return cluster;
    return NULL;
}

/* The table in fields.c tells where the lists are. */
static void free_members(const Shape *shape, void *object)
{
    FOR_EACH(field, shape->fields, shape->count) {
        void *member = (char *)object + field->offset;
        if (field->kind == KIND_WORDS) {
            words_free(member);
        } else if (field->kind == KIND_LIST) {
            AnyList list = list_at(member);
            for (size_t i = 0; i < list.count; i++)
                free_members(field->shape, list.items + i * field->shape->bytes);
            free(list.items);
            /* A member may have a row for each view. */
            memset(member, 0, sizeof list);
        } else if (field->shape) {
            free_members(field->shape, member);
        }
    }
}

void report_free(Report *report)
{
    free_members(&REPORT_SHAPE, report);
    *report = (Report){ 0 };
}
