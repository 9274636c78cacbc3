#include "tool/holders/unmapped.h"

#include <ftw.h>
#include <sys/shm.h>

#include "base/lines.h"
#include "kernel/proc.h"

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

void unmapped_find_files(Objects *objects)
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

void unmapped_find_segments(Objects *objects, uint64_t page_bytes, uint64_t most_bytes)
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
                                            pages_for(bytes, page_bytes) * page_bytes, .uid = uid });
    }
}
