/* The calls that the library replaces: a request for huge pages gets pages that can all be used, or ENOMEM.
 */
#include <sys/shm.h>
#include <sys/syscall.h>

#include "base/cgroup.h"
#include "preload/preload.h"

#define EXPORT_AS(name) __asm__(name) __attribute__((visibility("default")))

/* Named apart from their symbols, since the headers may turn mmap into mmap64. */
void *guarded_mmap(void *address, size_t bytes, int protection, int flags, int fd, long offset)
    EXPORT_AS("mmap");
void *guarded_mmap64(void *address, size_t bytes, int protection, int flags, int fd, int64_t offset)
    EXPORT_AS("mmap64");
int guarded_shmget(key_t key, size_t bytes, int flags) EXPORT_AS("shmget");

/* The last request for huge pages that failed. Under huge_pages = try, PostgreSQL next asks for the same size
 * on small pages, and that request gets the fallback. */
static Segment last_refused;

static Message describe(const Segment *segment)
{
    return message_format("%s of huge pages (%" PRIu64 " of %s)", SIZE(segment->pages * segment->page_bytes),
                          segment->pages, SIZE(segment->page_bytes));
}

/* False for a request that is left to the kernel. Both calls give the page size in the same bits. */
static bool segment_from(size_t bytes, int flags, Segment *ret)
{
    unsigned shift = (unsigned)flags >> MAP_HUGE_SHIFT & MAP_HUGE_MASK;

    *ret = (Segment){ .page_bytes = shift ? UINT64_C(1) << shift
                                          : KiB(number_after("/proc/meminfo", "Hugepagesize:")) };
    ret->pages = pages_for(bytes, ret->page_bytes);
    return ret->pages && (uint64_t)bytes <= SIZE_BYTES_MAX && process_is_server();
}

static bool limit_allows(const Segment *segment, const CgroupLimit *limit)
{
    if (segment->pages <= limit->room_bytes / segment->page_bytes)
        return true;
    say("PostgreSQL needs %s, but %s is %s%s; raise that limit (in a pod, the hugepages "
        "limit in `resources`), or set huge_pages = off",
        describe(segment).text, limit->file, limit->limit_bytes ? SIZE(limit->limit_bytes) : "0",
        limit->room_bytes < limit->limit_bytes ? MESSAGE(" and leaves %s", SIZE(limit->room_bytes)) : "");
    return false;
}

/* Refuses a segment only if it is larger than the whole of memory.max. What other processes use of that limit
 * comes and goes, so it is not counted. */
static bool memory_allows(const Segment *segment, const CgroupLimit *memory)
{
    uint64_t max_bytes = size_add(memory->limit_bytes, memory->other_bytes);

    if (segment->pages <= max_bytes / segment->page_bytes)
        return true;
    say("PostgreSQL needs %s, but they count against %s, which is %s; raise that limit (MemoryMax= in a "
        "unit, "
        "or memory in a pod's `resources`), or lower shared_buffers",
        describe(segment).text, memory->file, SIZE(max_bytes));
    return false;
}

/* Checks the cgroup's limits, and has the daemon make room. This comes before the segment is mapped, as it
 * would then count as used. False if the limits can never hold it. */
static bool admit(Segment *segment)
{
    CgroupLimits limits = cgroup_limits("", 0, segment->page_bytes);

    segment->deadline_usec = reserve_deadline();
    segment->touch = touch_setting();
    if (!limit_allows(segment, &limits.hugetlb) || !memory_allows(segment, &limits.memory))
        return false;

    if (reserve_pages(segment, &segment->daemon_problem) == -ETIMEDOUT) {
        say("going on without the daemon: %s", segment->daemon_problem.text);
        segment->daemon_problem.text[0] = '\0';
        segment->deadline_usec = 0;
    }
    /* Touching finds out a hidden hugetlb limit now. But to touch more than memory.max leaves would bring on
     * an OOM kill, which a server that never fills its buffers would be spared. */
    segment->needs_touch = touch_is_wanted(segment->touch, !limits.hugetlb.sees_root) &&
                           segment->pages <= limits.memory.room_bytes / segment->page_bytes;
    return true;
}

/* Returns the kernel's errno. With no daemon to quote, a short pool is PostgreSQL's to report. */
static int explain_failure(const Segment *segment)
{
    int error = errno;

    if (*segment->daemon_problem.text)
        say("PostgreSQL needs %s, and the daemon did not reserve them: %s", describe(segment).text,
            segment->daemon_problem.text);
    return error;
}

static bool is_usable(const Segment *segment, void *mapping)
{
    uint64_t touched = touch_pages(mapping, segment->pages, segment->page_bytes);

    if (touched < segment->pages)
        say("PostgreSQL needs %s, but could touch only %s; raise the hugetlb limit of its "
            "container or of a cgroup above it (in a pod, the hugepages limit in `resources`)%s, or set "
            "huge_pages = off",
            describe(segment).text, touched ? SIZE(touched * segment->page_bytes) : "0",
            nodes_are_confined() ? ", or give its NUMA nodes more pages" : "");
    return touched == segment->pages;
}

/* Only new memory, all of which is meant for use, can be touched and given back with no harm. */
static bool is_new_huge_memory(int protection, int flags)
{
    int decisive = MAP_HUGETLB | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE;
    return (flags & decisive) == (MAP_HUGETLB | MAP_ANONYMOUS) && (protection & PROT_WRITE);
}

static void note_refusal(const Segment *segment)
{
    if (!process_is_short_run())
        last_refused = *segment;
}

/* Out of line, so that every other mapping is spared its stack. */
__attribute__((noinline)) static void *map_huge(void *address, size_t bytes, int protection, int flags,
                                                int fd, int64_t offset)
{
    int error = errno;
    Segment segment;

    bool is_guarded = segment_from(bytes, flags, &segment);
    bool is_shared = is_guarded && (flags & MAP_SHARED);
    if (is_guarded && !is_shared) {
        /* A private mapping is no cluster's segment, so the daemon is not asked. Its caller may also be a
         * malloc(), which admit() would enter again. */
        segment.needs_touch = touch_is_wanted(touch_setting(), true);
    } else if (is_shared && !admit(&segment)) {
        note_refusal(&segment);
        errno = ENOMEM;
        return MAP_FAILED;
    }
    void *mapping = kernel_mmap(address, bytes, protection, flags, fd, offset);
    if (mapping == MAP_FAILED) {
        error = explain_failure(&segment);
    } else if (segment.needs_touch && !is_usable(&segment, mapping)) {
        munmap(TAKE(mapping, MAP_FAILED), segment.pages * segment.page_bytes);
        error = ENOMEM;
    }
    if (is_shared && mapping == MAP_FAILED)
        note_refusal(&segment);
    errno = error;
    return mapping;
}

static void *map_small(void *address, size_t bytes, int protection, int flags, int fd, int64_t offset)
{
    /* The private mappings of malloc() may come between the two requests. */
    if (!(flags & MAP_SHARED) || !last_refused.pages)
        return kernel_mmap(address, bytes, protection, flags, fd, offset);

    void *mapping = !address && is_fallback_of(&last_refused, bytes, protection, flags)
                        ? map_fallback(&last_refused, bytes)
                        : kernel_mmap(address, bytes, protection, flags, fd, offset);
    last_refused.pages = 0;
    return mapping;
}

static void *map_any(void *address, size_t bytes, int protection, int flags, int fd, int64_t offset)
{
    if (is_new_huge_memory(protection, flags))
        return map_huge(address, bytes, protection, flags, fd, offset);
    return map_small(address, bytes, protection, flags, fd, offset);
}

void *guarded_mmap64(void *address, size_t bytes, int protection, int flags, int fd, int64_t offset)
{
    return map_any(address, bytes, protection, flags, fd, offset);
}

void *guarded_mmap(void *address, size_t bytes, int protection, int flags, int fd, long offset)
{
    return map_any(address, bytes, protection, flags, fd, offset);
}

static int kernel_shmget(key_t key, size_t bytes, int flags)
{
    return (int)syscall(SYS_shmget, (long)key, bytes, (long)flags);
}

static bool is_attached_usable(const Segment *segment, int id)
{
    void *mapping = shmat(id, NULL, 0);
    if (mapping == MAP_FAILED)
        return true;

    bool usable = is_usable(segment, mapping);
    shmdt(mapping);
    return usable;
}

__attribute__((noinline)) static int create_huge(key_t key, size_t bytes, int flags)
{
    int error = errno;
    Segment segment = { 0 };

    bool is_new =
        key == IPC_PRIVATE || ((flags & IPC_CREAT) && kernel_shmget(key, 0, 0) < 0 && errno == ENOENT);
    if (is_new && segment_from(bytes, flags, &segment) && !admit(&segment)) {
        errno = ENOMEM;
        return -1;
    }
    /* A segment that another process made meanwhile is not ours to touch or remove. */
    int id = kernel_shmget(key, bytes, flags | (segment.needs_touch ? IPC_EXCL : 0));
    if (id < 0 && errno == EEXIST && !(flags & IPC_EXCL)) {
        segment.needs_touch = false;
        id = kernel_shmget(key, bytes, flags);
    }
    if (id < 0) {
        error = explain_failure(&segment);
    } else if (segment.needs_touch && !is_attached_usable(&segment, id)) {
        shmctl(TAKE(id, -1), IPC_RMID, NULL);
        error = ENOMEM;
    }
    errno = error;
    return id;
}

int guarded_shmget(key_t key, size_t bytes, int flags)
{
    if ((flags & (SHM_HUGETLB | SHM_NORESERVE)) == SHM_HUGETLB)
        return create_huge(key, bytes, flags);
    return kernel_shmget(key, bytes, flags);
}
