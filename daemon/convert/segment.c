#include "convert/segment.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/file.h"

/* Of a line of /proc/PID/maps, if it is of writable shared memory: the name, else NULL. */
static const char *parse_mapping(char *line, Segment *ret)
{
    char *fields[5], *end;

    FOR_EACH(field, fields, ARRAY_SIZE(fields))
        *field = strsep(&line, " ");
    if (!line || !text_equal(fields[1], "rw-s") || strtoull(fields[2], NULL, 16) != 0)
        return NULL;
    ret->start = strtoull(fields[0], &end, 16);
    ret->bytes = strtoull(end + 1, NULL, 16) - ret->start;
    ret->inode = strtoull(fields[4], NULL, 10);
    return text_trim(line);
}

/* Extensions and the System V interlock have shared mappings too. The main one is the largest, or the one
 * that continues the pool's part. */
int segment_find(pid_t pid, Segment *ret)
{
    AUTO_FREE char *maps = NULL;
    Segment pool = { 0 }, largest = { 0 }, after_pool = { 0 };

    int r = file_read(PATH("/proc/%d/maps", pid), &maps, NULL);
    if (r < 0)
        return r;
    for (char *cursor = maps, *line; (line = strsep(&cursor, "\n"));) {
        Segment mapping = { 0 };
        const char *name = parse_mapping(line, &mapping);
        if (name && text_after(name, "/anon_hugepage") && mapping.bytes > pool.bytes)
            pool = mapping;
        if (!name || !(text_after(name, "/dev/zero") || text_after(name, "/SYSV")))
            continue;
        if (mapping.bytes > largest.bytes)
            largest = mapping;
        if (mapping.start == pool.start + pool.bytes && text_after(name, "/dev/zero"))
            after_pool = mapping;
    }
    *ret = pool.bytes ? after_pool : largest;
    ret->pid = pid;
    ret->pool_bytes = pool.bytes;
    return 0;
}

/* The postmaster's page tables show only what it has touched itself, so this asks the file behind them. It
 * is opened each time, as a descriptor would keep the memory of a server that has crashed. */
int segment_look(const Segment *segment, uint64_t offset, uint64_t bytes, Range *ret)
{
    uint64_t page_bytes = (uint64_t)getpagesize(), pages = bytes / page_bytes;
    AUTO_FREE unsigned char *is_resident = must(calloc(pages, 1));
    AUTO_CLOSE int fd = open(PATH("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, segment->pid, segment->start,
                                  segment->start + segment->bytes),
                             O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat file;

    if (fd < 0 || fstat(fd, &file) < 0)
        return errno == ENOENT || errno == ESRCH ? -ESTALE : -errno;
    if (file.st_ino != segment->inode)
        return -ESTALE;

    void *view = mmap(NULL, bytes, PROT_NONE, MAP_SHARED, fd, (off_t)offset);
    if (view == MAP_FAILED)
        return -errno;
    int r = mincore(view, bytes, is_resident) < 0 ? -errno : 0;
    munmap(view, bytes);

    *ret = (Range){ 0 };
    for (uint64_t page = 0; page < pages; page++)
        if (is_resident[page] & 1) {
            ret->resident_bytes += page_bytes;
            ret->resident_address = segment->start + offset + page * page_bytes;
        }
    return r;
}
