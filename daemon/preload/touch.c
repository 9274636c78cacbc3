/* Faulting pages in, and the NUMA nodes that they come from. */
#include <linux/mempolicy.h>
#include <sys/syscall.h>

#include "preload/preload.h"

#define MASK_BITS 1024UL /* the most nodes that a kernel can have */
#define WORD_BITS (8 * sizeof(unsigned long))

#ifndef MPOL_F_NUMA_BALANCING
#define MPOL_F_NUMA_BALANCING (1 << 13)
#endif

typedef struct {
    int mode; /* with its flags; -1 if the kernel or a seccomp filter does not tell */
    unsigned long nodes[MASK_BITS / WORD_BITS];
} Policy;

static Policy policy_get(unsigned long flags)
{
    Policy policy = { .mode = -1 };

    syscall(SYS_get_mempolicy, &policy.mode, policy.nodes, MASK_BITS + 1, NULL, flags);
    return policy;
}

NodeSet policy_nodes(void)
{
    Policy policy = policy_get(0);
    return (policy.mode & ~MPOL_F_STATIC_NODES & ~MPOL_F_NUMA_BALANCING) == MPOL_BIND ? policy.nodes[0] : 0;
}

bool nodes_are_confined(void)
{
    Path all = line_after("/sys/devices/system/node/has_memory", "");
    Path allowed = line_after("/proc/self/status", "Mems_allowed_list:");

    if (!strpbrk(all.text, ",-"))
        return false;
    return (policy_get(0).mode & ~MPOL_MODE_FLAGS) == MPOL_BIND ||
           (*allowed.text && !text_equal(allowed.text, all.text));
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
    /* Backends would have spread the pages by using them; one process puts them all on its own node. */
    bool interleaves = policy_get(0).mode == MPOL_DEFAULT &&
                       syscall(SYS_set_mempolicy, (long)MPOL_INTERLEAVE,
                               policy_get(MPOL_F_MEMS_ALLOWED).nodes, MASK_BITS + 1) == 0;
    uint64_t touched = 0;

    while (touched < pages && touch(mapping + touched * page_bytes))
        touched++;
    if (interleaves)
        syscall(SYS_set_mempolicy, (long)MPOL_DEFAULT, NULL, 0UL);
    return touched;
}
