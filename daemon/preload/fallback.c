/* The fallback of huge_pages = try: one range of addresses, with pool pages at its start and transparent huge
 * pages after them. PostgreSQL unmaps it by a length that is not rounded, so pool pages cannot be its end. */
#include <sys/prctl.h>

#include "base/cgroup.h"
#include "base/lines.h"
#include "preload/preload.h"

#define HOST_PID_NAMESPACE "pid:[4026531836]" /* the kernel's first has a fixed number */

/* The device and directory that a process has mounted there; "" if there is none. */
static Message mounted_at(const char *process, const char *point)
{
    LINES(mountinfo, PATH("/proc/%s/mountinfo", process));
    Message source = { "" };

    for (Mount mount; lines_next_mount(&mountinfo, &mount);)
        if (text_equal(mount.point, point))
            PRINT(source.text, "%s %s", mount.device, mount.root);
    return source;
}

static bool is_as_for_init(const char *point)
{
    return text_equal(mounted_at("self", point).text, mounted_at("1", point).text);
}

static bool sees_hosts_files(void)
{
    char namespace[32] = "";

    return readlink("/proc/self/ns/pid", namespace, sizeof namespace - 1) > 0 &&
           text_equal(namespace, HOST_PID_NAMESPACE) && *mounted_at("1", "/").text && is_as_for_init("/") &&
           is_as_for_init("/run");
}

/* Whether pages may be set aside for a neighbour, when no daemon tells; false only where it is certain that
 * none are. Grants are in the account, in the runtime directory. But a container that finds no account there
 * has usually looked at its own /run. */
static bool grants_may_exist(void)
{
    if (access(PATH("%s/account.json", runtime_directory()), F_OK) == 0 || errno != ENOENT)
        return true;

    bool is_mounted_in = *mounted_at("self", runtime_directory()).text;
    return !is_mounted_in && !sees_hosts_files();
}

#define REMEDY                                                                                         \
    "set thp_shmem = advise under [kernel] in hugekeep.conf, which turns never into advise. Then run " \
    "`hugekeep apply` as root, and restart the server"

/* What keeps shared memory that asks for transparent huge pages from getting any, and the remedy; "" if
 * nothing does. */
static Message thp_shared_obstacle(void)
{
    static const char global_file[] = THP_DIRECTORY "/shmem_enabled";
    Path sized_file = path_format(THP_DIRECTORY "/hugepages-%" PRIu64 "kB/shmem_enabled", thp_bytes() >> 10);
    Message global = line_after(global_file, ""), sized = line_after(sized_file.text, "");
    bool inherits = !*sized.text || strstr(sized.text, "[inherit]");

    if (!*global.text)
        return message_format("there is no %s", global_file);
    /* Newer kernels add a flag that exempts the mappings which ask. */
    if (prctl(PR_GET_THP_DISABLE, 0L, 0L, 0L, 0L) == 1)
        return message_format("PR_SET_THP_DISABLE is set for it by whatever started it; look in its unit, a "
                              "wrapper script or the container's runtime");
    if (strstr(global.text, "[deny]"))
        return message_format("%s is deny; write never to it, and " REMEDY, global_file);
    if (strstr(sized.text, "[never]"))
        return message_format("%s is never; write inherit to it, and " REMEDY, sized_file.text);
    if (inherits && strstr(global.text, "[never]"))
        return message_format("%s is never; " REMEDY, global_file);
    return (Message){ "" };
}

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define SHARED_MEMORY (MAP_SHARED | MAP_ANONYMOUS)

/* The pool pages that are this server's to take. */
typedef struct {
    uint64_t pages;
    uint64_t own; /* its cluster's grant */
    bool needs_touch;
    bool is_unknown; /* enough are free, but they may be a neighbour's */
} Share;

/* Of the pages within its reach, a server takes its own grant, and the others only where all together cover
 * nine tenths of the segment. A pool that is far too small for it was most likely set by hand for a stopped
 * neighbour, which could then not start. */
static uint64_t pages_to_take(const Segment *refused, uint64_t within_reach, uint64_t own)
{
    return within_reach * 10 >= refused->pages * 9 ? within_reach : MIN(within_reach, own);
}

static Share find_share(const Segment *refused)
{
    CgroupLimits limits = cgroup_limits("", 0, refused->page_bytes);
    CgroupLimit limit = limits.hugetlb;
    uint64_t available = pool_free_pages(refused->page_bytes);
    uint64_t most = MIN(refused->pages - 1, MIN(available, limit.room_bytes / refused->page_bytes));
    Offer offer;

    /* Under a memory limit that the segment does not fit, only pages that can be swapped give it a chance. */
    if (!most || refused->pages > limits.memory.room_bytes / refused->page_bytes)
        return (Share){ 0 };
    if (ask_for_offer(refused, &offer) < 0) {
        if (grants_may_exist())
            return (Share){ .is_unknown = pages_to_take(refused, most, 0) > 0 };
        offer = (Offer){ .unclaimed = available };
    }

    /* The share may use up all of a hugetlb limit. If something else in the cgroup then took a page, the
     * server would die for want of one of its own, so it touches them now. */
    bool may_be_limited = !limit.sees_root || limit.limit_bytes != UINT64_MAX;
    return (Share){ .pages = pages_to_take(refused, MIN(most, offer.unclaimed), offer.own),
                    .own = offer.own,
                    .needs_touch = touch_is_wanted(refused->touch, may_be_limited) };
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
    munmap(room + before + round_up(bytes, small_bytes), alignment - before);
    return room + before;
}

/* Returns how many of the share's pages can be had. Only if that is all of them are they fit for use. */
static uint64_t place_pool_pages(char *range, const Segment *refused, Share share)
{
    int flags =
        SHARED_MEMORY | MAP_FIXED | MAP_HUGETLB | __builtin_ctzll(refused->page_bytes) << MAP_HUGE_SHIFT;

    if (!share.pages ||
        kernel_mmap(range, share.pages * refused->page_bytes, READ_WRITE, flags, -1, 0) == MAP_FAILED)
        return 0;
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
        share->pages = pages_to_take(refused, placed, share->own);
    }
}

#define NO_DAEMON                                                                                            \
    "; the pool's free pages are left alone, as they may be another cluster's and no hugekeep daemon could " \
    "be asked. Start that service, or in a container mount the host's /run/hugekeep"

static void report(const Segment *refused, size_t bytes, Share share, const char *obstacle)
{
    uint64_t pool_bytes = share.pages * refused->page_bytes;
    Message pool = { "" }, rest = { "transparent huge pages" };

    if (share.pages)
        pool = message_format("%s on the pool (%" PRIu64 " of the %" PRIu64 " pages that it needs) and ",
                              SIZE(pool_bytes), share.pages, refused->pages);
    if (*obstacle)
        rest = message_format("small pages, since %s", obstacle);
    say("PostgreSQL could not have all of its pages from the pool (`hugekeep check` on the host says what to "
        "do), so its shared memory has %s%s on %s%s",
        pool.text, SIZE(bytes - pool_bytes), rest.text, share.is_unknown ? NO_DAEMON : "");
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
    Message obstacle = thp_shared_obstacle();
    if (r < 0 && !*obstacle.text)
        obstacle = message_format("the kernel refused MADV_HUGEPAGE (%s); allow madvise in the system call "
                                  "filter of its unit or container",
                                  strerror(-r));
    report(refused, bytes, share, obstacle.text);
    errno = error;
    return range;
}
