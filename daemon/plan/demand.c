#include "plan/demand.h"

static int compare_rank(const void *first, const void *second)
{
    const Demand *a = *(Demand *const *)first, *b = *(Demand *const *)second;
    /* The first row that differs decides, and the higher value goes first. */
    const long long keys[][2] = {
        { a->running || a->starting, b->running || b->starting },
        { a->kind != CONSUMER_ALLOCATION, b->kind != CONSUMER_ALLOCATION },
        { a->priority, b->priority },
        { a->starting, b->starting },
        { a->kind == CONSUMER_CLUSTER, b->kind == CONSUMER_CLUSTER },
        { a->version, b->version },
        { a->had.in[a->pool] > 0, b->had.in[b->pool] > 0 },
    };

    FOR_EACH(key, keys, ARRAY_SIZE(keys))
        if ((*key)[0] != (*key)[1])
            return (*key)[0] > (*key)[1] ? -1 : 1;
    int by_name = strcmp(a->name, b->name);
    return by_name ? by_name : (a > b) - (a < b);
}

Demand **demands_rank(Demand *demands, size_t count)
{
    Demand **ranked = must(calloc(count + 1, sizeof(Demand *)));

    for (size_t i = 0; i < count; i++)
        ranked[i] = &demands[i];
    qsort(ranked, count, sizeof(Demand *), compare_rank);
    return ranked;
}
