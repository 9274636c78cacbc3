/* What the pool could give this process now. */
#include "base/numa.h"
#include "preload/preload.h"

/* 0 where it cannot be read. */
static uint64_t counter(const char *directory, uint64_t page_bytes, const char *name)
{
    return number_after(PATH("%s/hugepages/hugepages-%" PRIu64 "kB/%s", directory, page_bytes >> 10, name),
                        "");
}

static uint64_t free_on_own_nodes(uint64_t page_bytes)
{
    Path allowed = line_after("/proc/self/status", "Mems_allowed_list:");
    NodeSet bound = numa_bound_nodes();
    uint64_t pages = 0;

    /* "0-1,4". nodes_parse() would bring in strtoul(); see number_after(). */
    for (char *rest = allowed.text, *range; (range = strsep(&rest, ","));) {
        unsigned first = (unsigned)strtod(range, &range);
        unsigned last = *range == '-' ? (unsigned)strtod(range + 1, NULL) : first;
        for (unsigned node = first; node <= last; node++)
            if (!bound || nodes_have(bound, node))
                pages += counter(PATH("/sys/devices/system/node/node%u", node), page_bytes, "free_hugepages");
    }
    return pages;
}

/* The kernel's own two tests. It counts reservations only for the host as a whole. */
uint64_t pool_free_pages(uint64_t page_bytes)
{
    uint64_t available = size_sub(counter("/sys/kernel/mm", page_bytes, "free_hugepages"),
                                  counter("/sys/kernel/mm", page_bytes, "resv_hugepages"));
    uint64_t reachable = nodes_are_confined() ? free_on_own_nodes(page_bytes) : UINT64_MAX;

    return MIN(available, reachable);
}
