/* The fallback of huge_pages = try: one range of addresses, with pool pages at its start and transparent huge
 * pages after them. PostgreSQL unmaps it by a length that is not rounded, so pool pages cannot be its end. */
#include "base/cgroup.h"
#include "preload/preload.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define SHARED_MEMORY (MAP_SHARED | MAP_ANONYMOUS)

/* The pool pages that are this server's to take. */
typedef struct {
    uint64_t pages;
    bool needs_touch;
    bool is_unknown; /* some are free, but may be a neighbour's */
} Share;

static Share find_share(const Segment *refused)
{
    CgroupLimits limits = cgroup_limits("", 0, refused->page_bytes);
    CgroupLimit limit = limits.hugetlb;
    uint64_t most = MIN(refused->pages - 1, limit.room_bytes / refused->page_bytes), unclaimed = UINT64_MAX;

    /* Under a memory limit that the segment does not fit, only pages that can be swapped give it a chance. */
    if (!most || refused->pages > limits.memory.room_bytes / refused->page_bytes)
        return (Share){ 0 };
    bool is_told = reserve_part(refused, &unclaimed) == 0;
    uint64_t available = pool_free_pages(refused->page_bytes);
    if (!is_told && grants_may_exist())
        return (Share){ .is_unknown = available > 0 };

    /* It may use up a limit, and then any other page under that limit would cost it one of its own. */
    bool may_be_limited = !limit.sees_root || limit.limit_bytes != UINT64_MAX;
    return (Share){ .pages = MIN(most, is_told ? unclaimed : available),
                    .needs_touch = touch_is_wanted(refused->touch, may_be_limited) };
}

static void *map_pool_pages(char *address, const Segment *refused, uint64_t pages)
{
    int flags = SHARED_MEMORY | MAP_HUGETLB | __builtin_ctzll(refused->page_bytes) << MAP_HUGE_SHIFT;
    return kernel_mmap(address, pages * refused->page_bytes, READ_WRITE, flags | (address ? MAP_FIXED : 0),
                       -1, 0);
}

static bool can_map(const Segment *refused, uint64_t pages)
{
    void *mapping = map_pool_pages(NULL, refused, pages);
    return mapping != MAP_FAILED && munmap(mapping, pages * refused->page_bytes) == 0;
}

/* A hidden limit on reservations refuses a mapping without telling what would fit. */
static uint64_t most_mappable_below(const Segment *refused, uint64_t too_many)
{
    uint64_t fitting = 0;

    while (too_many - fitting > 1) {
        uint64_t middle = fitting + (too_many - fitting) / 2;
        if (can_map(refused, middle))
            fitting = middle;
        else
            too_many = middle;
    }
    return fitting;
}

/* Addresses that are aligned at `seam_bytes` from their start, as both kinds of page need. NULL if none. */
static char *claim_range(size_t bytes, size_t seam_bytes, size_t alignment)
{
    char *room = kernel_mmap(NULL, bytes + alignment, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return NULL;

    size_t small_bytes = (size_t)getpagesize(), before = -((uintptr_t)room + seam_bytes) % alignment;
    if (before)
        munmap(room, before);
    munmap(room + before + pages_for(bytes, small_bytes) * small_bytes, alignment - before);
    return room + before;
}

/* Returns how many of the share's pages can be had. Only if that is all of them are they fit for use. */
static uint64_t place_pool_pages(char *range, const Segment *refused, Share share)
{
    if (!share.pages)
        return 0;
    if (map_pool_pages(range, refused, share.pages) == MAP_FAILED)
        return most_mappable_below(refused, share.pages);
    return share.needs_touch ? touch_pages(range, share.pages, refused->page_bytes) : share.pages;
}

/* Lowers the share to what it got. NULL if nothing could be mapped. */
static char *map_mixed(const Segment *refused, size_t bytes, Share *share)
{
    for (;;) {
        size_t pool_bytes = share->pages * refused->page_bytes;
        char *range = claim_range(bytes, pool_bytes, MAX(thp_bytes(), refused->page_bytes));
        if (!range)
            return NULL;

        uint64_t placed = place_pool_pages(range, refused, *share);
        if (placed == share->pages && kernel_mmap(range + pool_bytes, bytes - pool_bytes, READ_WRITE,
                                                  SHARED_MEMORY | MAP_FIXED, -1, 0) != MAP_FAILED)
            return range;
        /* All of it: a shared mapping keeps its whole reservation while any part of it is left. */
        munmap(range, bytes);
        if (placed == share->pages)
            return NULL;
        share->pages = placed;
    }
}

static void report(const Segment *refused, size_t bytes, Share share, const char *obstacle)
{
    uint64_t pool_bytes = share.pages * refused->page_bytes;
    Path pool = { "" }, rest = { "transparent huge pages" };

    if (share.pages)
        pool = path_format("%s on the pool (%" PRIu64 " of the %" PRIu64 " pages that it needs) and ",
                           SIZE(pool_bytes), share.pages, refused->pages);
    if (*obstacle)
        rest = path_format("small pages, since %s", obstacle);
    say("PostgreSQL's shared memory has %s%s on %s%s", pool.text, SIZE(bytes - pool_bytes), rest.text,
        share.is_unknown ? "; the pool's free pages are left alone, as no daemon said whose they are" : "");
}

bool is_fallback_of(const Segment *refused, size_t bytes, int protection, int flags)
{
    return refused->pages && pages_for(bytes, refused->page_bytes) == refused->pages &&
           protection == READ_WRITE && flags == SHARED_MEMORY;
}

void *map_fallback(const Segment *refused, size_t bytes)
{
    int error = errno;
    Share share = find_share(refused);

    char *range = map_mixed(refused, bytes, &share);
    if (!range) {
        share.pages = 0;
        range = kernel_mmap(NULL, bytes, READ_WRITE, SHARED_MEMORY, -1, 0);
    }
    if (range == MAP_FAILED)
        return MAP_FAILED;

    /* Also where the settings forbid it now, since they may change while the server runs. */
    size_t pool_bytes = share.pages * refused->page_bytes;
    int r = madvise(range + pool_bytes, bytes - pool_bytes, MADV_HUGEPAGE) < 0 ? -errno : 0;
    Path obstacle = thp_shared_obstacle();
    if (r < 0 && !*obstacle.text)
        obstacle = path_format("the kernel refused MADV_HUGEPAGE (%s)", strerror(-r));
    report(refused, bytes, share, obstacle.text);
    errno = error;
    return range;
}
