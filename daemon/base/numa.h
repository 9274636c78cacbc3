/* Sets of NUMA nodes, and the calling process's memory policy. Only a process itself can read its policy, so
 * the library and the commands tell the daemon theirs. */
#pragma once

#include "base/size.h"

/* NUMA nodes 0 to 63, written as the kernel does: "0-1,4". Higher nodes are -ERANGE. */
typedef uint64_t NodeSet;
#define NODES_MAX 64
#define NODES_ALL UINT64_MAX
int nodes_parse(const char *text, NodeSet *ret);

static inline bool nodes_have(NodeSet nodes, unsigned node)
{
    return node < NODES_MAX && (nodes >> node & 1);
}

typedef struct {
    char text[3 * NODES_MAX];
} NodesText;

/* "0,1,4"; "" for no nodes. */
NodesText nodes_text(NodeSet nodes);

/* Of <linux/mempolicy.h>, which musl's compiler does not have. */
enum {
    MPOL_DEFAULT = 0,
    MPOL_PREFERRED = 1,
    MPOL_BIND = 2,
    MPOL_INTERLEAVE = 3,
    MPOL_F_MEMS_ALLOWED = 1 << 2,
    MPOL_F_NUMA_BALANCING = 1 << 13,
    MPOL_F_RELATIVE_NODES = 1 << 14,
    MPOL_F_STATIC_NODES = 1 << 15,
};

#define NUMA_MASK_BITS 1024UL /* the most nodes that a kernel can have */

typedef struct {
    int mode; /* with its flags; -1 if the kernel or a seccomp filter does not tell */
    unsigned long nodes[NUMA_MASK_BITS / (8 * sizeof(unsigned long))];
} NumaPolicy;

/* get_mempolicy(2). With MPOL_F_MEMS_ALLOWED, the nodes are those of the cpuset. */
NumaPolicy numa_policy(unsigned long flags);

bool numa_policy_binds(const NumaPolicy *policy);

/* The nodes that a policy binds to, in a cpuset that allows `allowed`; 0 if it does not bind. */
NodeSet numa_policy_nodes(const NumaPolicy *policy, NodeSet allowed);

/* The same for this process. */
NodeSet numa_bound_nodes(void);
