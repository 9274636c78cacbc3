#include "base/numa.h"

#include <ctype.h>
#include <sys/syscall.h>

#define MODE_FLAGS (MPOL_F_STATIC_NODES | MPOL_F_RELATIVE_NODES | MPOL_F_NUMA_BALANCING)

static int node_parse(const char **cursor, unsigned long *ret_node)
{
    char *end;

    *cursor += strspn(*cursor, " \t");
    if (!isdigit((unsigned char)**cursor))
        return -EINVAL;
    *ret_node = strtoul(*cursor, &end, 10);
    *cursor = end + strspn(end, " \t\n");
    return *ret_node < NODES_MAX ? 0 : -ERANGE;
}

int nodes_parse(const char *text, NodeSet *ret)
{
    NodeSet nodes = 0;

    do {
        unsigned long first = 0;
        int r = node_parse(&text, &first);
        unsigned long last = first;
        if (r == 0 && *text == '-') {
            text++;
            r = node_parse(&text, &last);
        }
        if (r < 0)
            return r;
        if (last < first || (*text && *text != ','))
            return -EINVAL;
        while (first <= last)
            nodes |= UINT64_C(1) << first++;
    } while (*text++);

    *ret = nodes;
    return 0;
}

NodesText nodes_text(NodeSet nodes)
{
    NodesText list = { "" };
    char *out = list.text;

    for (unsigned node = 0; node < NODES_MAX; node++)
        if (nodes_have(nodes, node))
            out += sprintf(out, "%s%u", list.text[0] ? "," : "", node);
    return list;
}

NumaPolicy numa_policy(unsigned long flags)
{
    NumaPolicy policy = { .mode = -1 };

    syscall(SYS_get_mempolicy, &policy.mode, policy.nodes, NUMA_MASK_BITS + 1, NULL, flags);
    return policy;
}

bool numa_policy_binds(const NumaPolicy *policy)
{
    return (policy->mode & ~MODE_FLAGS) == MPOL_BIND;
}

/* Position N is the Nth allowed node, counting round and round. */
static NodeSet nodes_at(NodeSet positions, NodeSet allowed)
{
    unsigned in_order[NODES_MAX], count = 0;
    NodeSet nodes = 0;

    for (unsigned node = 0; node < NODES_MAX; node++)
        if (nodes_have(allowed, node))
            in_order[count++] = node;
    for (unsigned position = 0; count && position < NODES_MAX; position++)
        if (nodes_have(positions, position))
            nodes |= UINT64_C(1) << in_order[position % count];
    return nodes;
}

NodeSet numa_policy_nodes(const NumaPolicy *policy, NodeSet allowed)
{
    if (!numa_policy_binds(policy))
        return 0;
    /* A policy with a flag is told as it was given, not as the cpuset makes it. */
    if (policy->mode & MPOL_F_RELATIVE_NODES)
        return nodes_at(policy->nodes[0], allowed);
    return (policy->nodes[0] & allowed) ?: allowed;
}

NodeSet numa_bound_nodes(void)
{
    NumaPolicy policy = numa_policy(0);
    return numa_policy_nodes(&policy, numa_policy(MPOL_F_MEMS_ALLOWED).nodes[0]);
}
