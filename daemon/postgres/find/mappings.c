#include "postgres/find/mappings.h"

#include "kernel/proc.h"

#define CHILDREN_SAMPLED 16

typedef enum {
    MAP_KIND_OTHER,
    MAP_KIND_POOL,
    MAP_KIND_SHARED,   /* anonymous, on ordinary pages */
    MAP_KIND_SYSTEM_V, /* the interlock, or with shared_memory_type = sysv the segment */
} MapKind;

static MapKind kind_of(const MemoryMap *map)
{
    if (text_after(map->path, "/SYSV"))
        return MAP_KIND_SYSTEM_V;
    if (!text_equal(map->rights, "rw-s"))
        return MAP_KIND_OTHER;
    if (text_after(map->path, "/anon_hugepage"))
        return MAP_KIND_POOL;
    return text_after(map->path, "/dev/zero") ? MAP_KIND_SHARED : MAP_KIND_OTHER;
}

static uint64_t bytes_of(const MemoryMap *map)
{
    return size_sub(map->end, map->start);
}

/* The library's fallback puts the rest of a segment right behind the pool pages that it got. */
static const MemoryMap *find_rest_after_pool(const MemoryMaps *maps)
{
    for (size_t i = 1; i < maps->count; i++) {
        const MemoryMap *before = &maps->items[i - 1], *map = &maps->items[i];
        if (kind_of(before) == MAP_KIND_POOL && kind_of(map) == MAP_KIND_SHARED && before->end == map->start)
            return map;
    }
    return NULL;
}

/* Extensions have shared mappings too, but the server's segment is the largest. */
static const MemoryMap *find_largest_shared(const MemoryMaps *maps)
{
    const MemoryMap *largest = NULL;

    FOR_EACH_IN(map, *maps)
        if (kind_of(map) != MAP_KIND_OTHER && (!largest || bytes_of(map) > bytes_of(largest)))
            largest = map;
    return largest;
}

/* A process's page tables show only what it has touched itself, and the postmaster touches little. So its
 * children count too: the first, which is the checkpointer and may well have touched the most, and the
 * newest. */
static bool is_mostly_on_thp(pid_t pid, const MemoryMap *segment)
{
    uint64_t thp_bytes = segment->thp_bytes, small_bytes = size_sub(segment->resident_bytes, thp_bytes);

    if (!thp_bytes)
        return false;

    CLEANUP(pids_free) Pids children = process_children(pid);
    for (size_t i = 0; i < children.count; i++) {
        if (i > 0 && i + CHILDREN_SAMPLED < children.count)
            continue;
        CLEANUP(memory_maps_free) MemoryMaps maps = process_smaps(children.items[i]);
        FOR_EACH_IN(map, maps)
            if (map->start == segment->start) {
                thp_bytes = MAX(thp_bytes, map->thp_bytes);
                small_bytes = MAX(small_bytes, size_sub(map->resident_bytes, map->thp_bytes));
            }
    }
    return thp_bytes > small_bytes;
}

void mappings_read(Usage *usage)
{
    AddressRange code = process_stat(usage->pid).code;
    CLEANUP(memory_maps_free) MemoryMaps maps = process_smaps(usage->pid);

    usage->visible = maps.count > 0;
    usage->text_bytes = usage->visible ? size_sub(code.end, code.start) : 0;
    FOR_EACH_IN(map, maps) {
        uint64_t code_bytes = size_sub(MIN(map->end, code.end), MAX(map->start, code.start));
        /* Which of the mapping's pages are small is not told, so they count against the code. */
        usage->text_huge_bytes += size_sub(code_bytes, size_sub(bytes_of(map), map->thp_bytes));
        /* The System V interlock comes after the main segment, and goes before it. */
        usage->settled |= kind_of(map) == MAP_KIND_SYSTEM_V;
        if (kind_of(map) == MAP_KIND_POOL) {
            usage->page_bytes = map->page_bytes;
            usage->huge_bytes += bytes_of(map);
        }
    }

    const MemoryMap *ordinary = usage->huge_bytes ? find_rest_after_pool(&maps) : find_largest_shared(&maps);
    if (!ordinary)
        return;
    usage->ordinary_address = ordinary->start;
    usage->ordinary_bytes = bytes_of(ordinary);
    usage->is_on_thp = is_mostly_on_thp(usage->pid, ordinary);
}
