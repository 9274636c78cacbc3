/* The pool as this process sees it: the pages that are free on its NUMA nodes, and faulting them in. */
#include <sys/syscall.h>

#include "base/numa.h"
#include "preload/preload.h"

/* 0 where it cannot be read. */
static uint64_t counter(const char *directory, uint64_t page_bytes, const char *name)
{
    return number_after(PATH("%s/hugepages/hugepages-%" PRIu64 "kB/%s", directory, page_bytes >> 10, name),
                        "");
}

static uint64_t free_on_own_nodes(uint64_t page_bytes)
{
    Message allowed = line_after("/proc/self/status", "Mems_allowed_list:");
    NodeSet bound = numa_bound_nodes();
    uint64_t pages = 0;

    /* "0-1,4". nodes_parse() would bring in strtoul(); see number_after(). */
    for (char *rest = allowed.text, *range; (range = strsep(&rest, ","));) {
        unsigned first = (unsigned)strtod(range, &range);
        unsigned last = *range == '-' ? (unsigned)strtod(range + 1, NULL) : first;
        for (unsigned node = first; node <= last; node++)
            if (!bound || nodes_have(bound, node))
                pages += counter(PATH("/sys/devices/system/node/node%u", node), page_bytes, "free_hugepages");
    }
    return pages;
}

/* The kernel's own two tests. It counts reservations only for the host as a whole. */
uint64_t pool_free_pages(uint64_t page_bytes)
{
    uint64_t available = size_sub(counter("/sys/kernel/mm", page_bytes, "free_hugepages"),
                                  counter("/sys/kernel/mm", page_bytes, "resv_hugepages"));
    uint64_t reachable = nodes_are_confined() ? free_on_own_nodes(page_bytes) : UINT64_MAX;

    return MIN(available, reachable);
}

bool nodes_are_confined(void)
{
    Message all = line_after("/sys/devices/system/node/has_memory", "");
    Message allowed = line_after("/proc/self/status", "Mems_allowed_list:");

    if (!strpbrk(all.text, ",-"))
        return false;
    NumaPolicy policy = numa_policy(0);
    return numa_policy_binds(&policy) || (*allowed.text && !text_equal(allowed.text, all.text));
}

Touch touch_setting(void)
{
    const char *given = getenv("HUGEKEEP_TOUCH");

    if (!given || !*given || text_equal(given, "auto"))
        return TOUCH_AUTO;
    if (text_equal(given, "always"))
        return TOUCH_ALWAYS;
    if (text_equal(given, "never"))
        return TOUCH_NEVER;
    say("HUGEKEEP_TOUCH: \"%s\" is not auto, always or never; using auto", given);
    return TOUCH_AUTO;
}

bool touch_is_wanted(Touch setting, bool may_be_limited)
{
    if (setting != TOUCH_AUTO)
        return setting == TOUCH_ALWAYS;
    /* The kernel reserves pages for the host as a whole, so others can use up a node's. */
    return may_be_limited || nodes_are_confined();
}

/* When the kernel writes to a page that it cannot get, the call fails where a store would raise SIGBUS.
 * Unlike MADV_POPULATE_WRITE this works before Linux 5.14, and it tells how far it got. */
static bool touch(char *page)
{
    uid_t *word = (uid_t *)page;

    if (getresuid(word, word, word) < 0)
        return errno != EFAULT;
    *word = 0;
    return true;
}

uint64_t touch_pages(char *mapping, uint64_t pages, uint64_t page_bytes)
{
    /* A seccomp filter may kill for set_mempolicy(), as systemd's ~@resources does, and cannot be asked. */
    bool has_no_filter = text_equal(line_after("/proc/self/status", "Seccomp:").text, "0");
    /* Backends would have spread the pages by using them; one process puts them all on its own node. */
    bool interleaves = has_no_filter && numa_policy(0).mode == MPOL_DEFAULT &&
                       syscall(SYS_set_mempolicy, (long)MPOL_INTERLEAVE,
                               numa_policy(MPOL_F_MEMS_ALLOWED).nodes, NUMA_MASK_BITS + 1) == 0;
    uint64_t touched = 0;

    while (touched < pages && touch(mapping + touched * page_bytes))
        touched++;
    if (interleaves)
        syscall(SYS_set_mempolicy, (long)MPOL_DEFAULT, NULL, 0UL);
    return touched;
}
