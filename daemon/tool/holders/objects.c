/* Only smaps tells a mapping's page size, and reading it walks all of the process's page tables. So it is
 * read only where maps shows something new: a file system that was not met before, or a part of an object. */
#include "tool/holders/objects.h"

#include <ftw.h>
#include <sys/shm.h>
#include <sys/sysmacros.h>

#include "base/lines.h"
#include "kernel/proc.h"

static Object *objects_find(Objects *objects, dev_t device, uint64_t inode, bool is_sysv)
{
    FOR_EACH_IN(object, *objects)
        if (object->inode == inode &&
            (is_sysv ? object->kind == HOLDER_SYSV : object->kind != HOLDER_SYSV && object->device == device))
            return object;
    return NULL;
}

static void objects_add(Objects *objects, const Object *object)
{
    if (objects->count < OBJECTS_MAX)
        objects->items[objects->count++] = *object;
}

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

void objects_add_mapped(Objects *objects)
{
    CLEANUP(scan_free) Scan scan = { .objects = objects };
    CLEANUP(pids_free) Pids pids = processes_list();

    FOR_EACH_IN(pid, pids)
        read_process(&scan, *pid);
}

/* What holds pool pages though no process maps it. */

#define BLOCK_BYTES 512 /* of st_blocks */
#define OPEN_DIRECTORIES_MAX 16

static Objects *walked; /* nftw() passes nothing on */

static bool may_be_told(uid_t owner)
{
    return geteuid() == 0 || geteuid() == owner;
}

static int take_file(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)place;
    if (type != FTW_F || !S_ISREG(status->st_mode) || !may_be_told(status->st_uid))
        return 0;

    Object file = { HOLDER_FILE, status->st_dev, status->st_ino, (uint64_t)status->st_blksize,
                    .uid = status->st_uid };
    Object *known = objects_find(walked, file.device, file.inode, false), *object = known ? known : &file;
    object->sure_bytes = MAX(object->sure_bytes, (uint64_t)status->st_blocks * BLOCK_BYTES);
    object->likely_bytes = MAX(object->likely_bytes, (uint64_t)status->st_size);
    SET(file.path, path);
    if (!known && (file.sure_bytes || file.likely_bytes))
        objects_add(walked, &file);
    return 0;
}

void objects_add_files(Objects *objects)
{
    LINES(mountinfo, "/proc/self/mountinfo");

    walked = objects;
    for (Mount mount; lines_next_mount(&mountinfo, &mount);)
        if (text_equal(mount.type, "hugetlbfs"))
            nftw(mount.point, take_file, OPEN_DIRECTORIES_MAX, FTW_PHYS | FTW_MOUNT);
}

/* The kernel tells a segment's page size only of a mapping. 0 if it is not on a pool. */
static uint64_t page_bytes_of_segment(int id)
{
    void *address = shmat(id, NULL, SHM_RDONLY);
    if ((intptr_t)address == -1)
        return 0;

    CLEANUP(memory_maps_free) MemoryMaps own = process_smaps(getpid());
    shmdt(address);
    FOR_EACH_IN(map, own)
        if (map->start == (uintptr_t)address && map->is_on_pool)
            return map->page_bytes;
    return 0;
}

void objects_add_segments(Objects *objects, uint64_t page_bytes, uint64_t most_bytes)
{
    LINES(table, "/proc/sysvipc/shm");

    for (const char *line; (line = lines_next(&table));) {
        uint64_t bytes, touched_bytes;
        unsigned uid;
        int id;
        if (sscanf(line, "%*d %d %*o %" SCNu64 " %*d %*d %*u %u %*u %*u %*u %*u %*u %*u %" SCNu64, &id,
                   &bytes, &uid, &touched_bytes) != 4)
            continue;
        /* PostgreSQL does not start while its last segment is attached. That has 56 bytes, or has been
         * touched in small pages, so it is never tried. Nor is one too large to have its pages already, since
         * older kernels would reserve them now. */
        if (bytes < (uint64_t)getpagesize() || touched_bytes % page_bytes || bytes > most_bytes ||
            !may_be_told(uid) || objects_find(objects, 0, (uint64_t)id, true))
            continue;
        if (page_bytes_of_segment(id) == page_bytes)
            objects_add(objects, &(Object){ HOLDER_SYSV, 0, (uint64_t)id, page_bytes, touched_bytes,
                                            round_up(bytes, page_bytes), .uid = uid });
    }
}
