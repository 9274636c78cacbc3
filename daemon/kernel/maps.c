/* /proc/PID/maps and smaps. */
#include <sys/sysmacros.h>

#include "base/lines.h"
#include "base/size.h"
#include "kernel/proc.h"

/* "START-END RIGHTS OFFSET MAJOR:MINOR INODE PATH"; false for smaps' other lines. Not with sscanf(), which
 * would take most of the time on a host with thousands of backends. */
static bool parse_heading(const char *line, MemoryMap *ret)
{
    char *at;

    *ret = (MemoryMap){ .start = strtoull(line, &at, 16) };
    if (*at != '-')
        return false;
    ret->end = strtoull(at + 1, &at, 16);
    if (strlen(at) <= sizeof ret->rights)
        return false;
    memcpy(ret->rights, at + 1, sizeof ret->rights - 1);
    ret->offset = strtoull(at + sizeof ret->rights, &at, 16);

    unsigned long major = strtoul(at, &at, 16);
    if (*at != ':')
        return false;
    ret->device = makedev(major, strtoul(at + 1, &at, 16));
    ret->inode = strtoull(at, &at, 10);
    ret->path = text_copy(at + strspn(at, " "));
    return true;
}

static void take_field(MemoryMap *map, const char *line)
{
    const char *colon = strchr(line, ':');
    uint64_t bytes = colon ? KiB(strtoull(colon + 1, NULL, 10)) : 0;

    if (text_after(line, "KernelPageSize:")) {
        map->page_bytes = bytes;
    } else if (text_after(line, "Rss:")) {
        map->resident_bytes = bytes;
    } else if (text_after(line, "AnonHugePages:") || text_after(line, "FilePmdMapped:") ||
               text_after(line, "ShmemPmdMapped:")) {
        map->thp_bytes += bytes;
    } else if (text_after(line, "Shared_Hugetlb:") || text_after(line, "Private_Hugetlb:")) {
        map->touched_pool_bytes += bytes;
    } else if (text_after(line, "VmFlags:")) {
        map->is_on_pool = strstr(line, " ht");
        map->reserves = !strstr(line, " nr");
    }
}

static MemoryMaps read_maps(pid_t pid, const char *name)
{
    LINES(lines, proc_path(pid, name).text);
    MemoryMaps maps = { 0 };
    MemoryMap map;

    for (const char *line; (line = lines_next(&lines));)
        if (parse_heading(line, &map))
            *ADD_TO(maps) = map;
        else if (maps.count)
            take_field(&maps.items[maps.count - 1], line);
    return maps;
}

MemoryMaps process_maps(pid_t pid)
{
    return read_maps(pid, "maps");
}

MemoryMaps process_smaps(pid_t pid)
{
    return read_maps(pid, "smaps");
}

void memory_maps_free(MemoryMaps *maps)
{
    FOR_EACH_IN(map, *maps)
        free(map->path);
    free(maps->items);
}
