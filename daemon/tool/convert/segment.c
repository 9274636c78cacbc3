#include "tool/convert/segment.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/file.h"
#include "postgres/find/process.h"

static Path file_of(const Segment *segment)
{
    return path_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, segment->pid, segment->start,
                       segment->start + segment->bytes);
}

int segment_find(pid_t pid, Segment *ret)
{
    Usage usage = usage_of_process(pid);
    struct stat file;

    *ret = (Segment){ pid, usage.ordinary_address, usage.ordinary_bytes, .pool_bytes = usage.huge_bytes };
    /* Where this fails, so does the first look. */
    if (stat(file_of(ret).text, &file) == 0)
        ret->inode = file.st_ino;
    return usage.visible ? 0 : -EACCES;
}

/* The postmaster's page tables show only what it has touched itself, so this asks the file behind them. It
 * is opened each time, as a descriptor would keep the memory of a server that has crashed. */
int segment_look(const Segment *segment, uint64_t offset, uint64_t bytes, Range *ret)
{
    uint64_t page_bytes = (uint64_t)getpagesize(), pages = bytes / page_bytes;
    AUTO_FREE unsigned char *is_resident = must(calloc(pages, 1));
    AUTO_CLOSE int fd = open(file_of(segment).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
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
