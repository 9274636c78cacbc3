/* Only smaps tells a mapping's page size, and reading it walks all of the process's page tables. So it is
 * read only where maps shows something new: a file system that was not met before, or a part of an object. */
#include "tool/holders/mapped.h"

#include <sys/sysmacros.h>

#include "kernel/proc.h"

typedef struct {
    dev_t device;
    bool is_huge;
} Device;

/* A mapped part of an object. No two of one object overlap. */
typedef struct {
    const Object *object;
    uint64_t from, to;
} Part;

typedef struct {
    Objects *objects;
    LIST_OF(Device) devices;
    LIST_OF(Part) parts;
} Scan;

static void scan_free(Scan *scan)
{
    free(scan->devices.items);
    free(scan->parts.items);
}

static const Device *find_device(const Scan *scan, dev_t device)
{
    FOR_EACH_IN(known, scan->devices)
        if (known->device == device)
            return known;
    return NULL;
}

/* hugetlbfs is on no block device. */
static bool may_be_huge(const MemoryMap *map)
{
    return map->device && major(map->device) == 0;
}

static HolderKind kind_of(const MemoryMap *map)
{
    if (text_after(map->path, "/SYSV"))
        return HOLDER_SYSV;
    return text_after(map->path, "/anon_hugepage") || text_after(map->path, "/memfd:") ? HOLDER_MAPPING
                                                                                       : HOLDER_FILE;
}

static Object *find_object(Scan *scan, const MemoryMap *map)
{
    return objects_find(scan->objects, map->device, map->inode, kind_of(map) == HOLDER_SYSV);
}

/* How much of the mapping's range no earlier mapping of the object has. */
static uint64_t new_bytes(const Scan *scan, const Object *object, const MemoryMap *map)
{
    uint64_t bytes = map->end - map->start, from = map->offset, to = from + bytes;

    FOR_EACH_IN(part, scan->parts)
        if (part->object == object)
            bytes -= size_sub(MIN(to, part->to), MAX(from, part->from));
    return bytes;
}

static void add_part(Scan *scan, const Object *object, const MemoryMap *map)
{
    Part whole = { object, map->offset, map->offset + map->end - map->start };

    for (size_t i = scan->parts.count; i-- > 0;) {
        Part *part = &scan->parts.items[i];
        if (part->object != object || part->to < whole.from || part->from > whole.to)
            continue;
        whole = (Part){ object, MIN(whole.from, part->from), MAX(whole.to, part->to) };
        *part = scan->parts.items[--scan->parts.count];
    }
    *ADD_TO(scan->parts) = whole;
}

static void take_mapping(Scan *scan, const MemoryMap *map, pid_t pid)
{
    if (!find_device(scan, map->device))
        *ADD_TO(scan->devices) = (Device){ map->device, map->is_on_pool };
    if (!map->is_on_pool)
        return;
    if (!find_object(scan, map)) {
        Object found = { kind_of(map),    map->device, map->inode,
                         map->page_bytes, .pid = pid,  .parent = process_status(pid).parent };
        SET(found.path, found.kind == HOLDER_FILE ? map->path : "");
        objects_add(scan->objects, &found);
    }

    Object *object = find_object(scan, map);
    if (!object)
        return;
    uint64_t bytes = new_bytes(scan, object, map);
    object->likely_bytes += bytes;
    object->sure_bytes += map->reserves ? bytes : MIN(bytes, map->touched_pool_bytes);
    add_part(scan, object, map);
}

static void read_smaps(Scan *scan, pid_t pid)
{
    CLEANUP(memory_maps_free) MemoryMaps maps = process_smaps(pid);

    FOR_EACH_IN(map, maps)
        if (may_be_huge(map))
            take_mapping(scan, map, pid);
}

static void read_process(Scan *scan, pid_t pid)
{
    CLEANUP(memory_maps_free) MemoryMaps maps = process_maps(pid);
    bool has_news = false;

    FOR_EACH_IN(map, maps) {
        if (!may_be_huge(map))
            continue;
        const Device *device = find_device(scan, map->device);
        Object *object = device && device->is_huge ? find_object(scan, map) : NULL;
        has_news |= !device || (device->is_huge && (!object || new_bytes(scan, object, map)));
        /* Once pids have wrapped around, children come before their parent. */
        if (object && object->parent == pid) {
            object->pid = pid;
            object->parent = process_status(pid).parent;
        }
    }
    if (has_news)
        read_smaps(scan, pid);
}

void mapped_find_all(Objects *objects)
{
    CLEANUP(scan_free) Scan scan = { .objects = objects };
    CLEANUP(pids_free) Pids pids = processes_list();

    FOR_EACH_IN(pid, pids)
        read_process(&scan, *pid);
}
