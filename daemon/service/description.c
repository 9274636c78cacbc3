#include "service/description.h"

#include "base/text.h"

#define QUESTION \
    "(size_bytes: ?int, page_bytes: ?int, cluster: ?string, data_directory: ?string, nodes: ?string)"
#define ANSWER                                                                                      \
    "(fits: bool, pages: ?int, page_bytes: ?int, available: int, unclaimed: int, reason: ?string, " \
    "reason_id: ?string)"
#define CLUSTER_MEMBERS                                                                        \
    "  name: string, data_directory: ?string, version: ?int, running: ?bool, managed: bool,\n" \
    "  huge_pages: ?string, huge_page_size_bytes: ?int,\n"                                     \
    "  shared_buffers_bytes: ?int, shared_buffers_source: ?string,\n"                          \
    "  extension_bytes: ?int, segment_bytes: ?int, extension_overhead_bytes: int,\n"           \
    "  sizing: ?string, sizing_problem_id: ?string, sizing_problem: ?string,\n"                \
    "  page_bytes: ?int, pages: ?int, rounding_bytes: ?int, reason_id: ?string, reason: ?string,\n"

static const char HUGEKEEP[] =
    "# Huge pages for PostgreSQL. Counts are in pages, and what is not known is null.\n"
    "interface io.hugekeep\n"
    "\n"
    "type PoolNode (node: int, total: int, free: int, surplus: int)\n"
    "\n"
    "# total includes surplus, free includes reserved, and available is free minus reserved.\n"
    "type Pool (\n"
    "  page_bytes: int, total: int, free: int, reserved: int, surplus: int, available: int,\n"
    "  overcommit: int, default: bool, nodes: []PoolNode,\n"
    "  others: ?int, inherited: ?int, idle: ?int, needed: ?int\n"
    ")\n"
    "\n"
    "type CgroupLimit (file: string, limit_bytes: int, used_bytes: int, fails_cleanly: bool)\n"
    "\n"
    "type Container (pid: int, on_huge_pages: bool, cgroup: ?CgroupLimit)\n"
    "\n"
    "type ClusterStatus (\n" CLUSTER_MEMBERS
    "  pid: ?int, on_huge_pages: ?bool, mapped_page_bytes: ?int, mapped_pages: ?int,\n"
    "  wants_pages: bool, next_start_fits: ?bool, nodes: ?[]int, cgroup: ?CgroupLimit,\n"
    "  text_bytes: ?int, text_huge_bytes: ?int\n"
    ")\n"
    "\n"
    "type ClusterPlan (\n" CLUSTER_MEMBERS "  granted: bool\n"
    ")\n"
    "\n"
    "type ReservePlan (\n"
    "  name: string, size_bytes: int, page_bytes: ?int, pages: ?int, granted: bool,\n"
    "  reason_id: ?string, reason: ?string\n"
    ")\n"
    "\n"
    "type NodePlan (node: int, current: int, target: int)\n"
    "\n"
    "type PoolPlan (\n"
    "  page_bytes: int, default: bool, current: int, target: int, granted: int, others: int,\n"
    "  inherited: int, nodes: []NodePlan\n"
    ")\n"
    "\n"
    "type Memory (\n"
    "  total_bytes: int, available_bytes: int, max_memory_bytes: int, keep_available_bytes: int,\n"
    "  commit_limit_bytes: ?int, committed_bytes: ?int\n"
    ")\n"
    "\n"
    "type Change (path: string, from: string, to: string)\n"
    "\n"
    "# The pools, read from the kernel on each call.\n"
    "method GetPools() -> (pools: []Pool)\n"
    "\n"
    "# The pools, the kernel's settings and the clusters.\n"
    "method GetStatus() -> (\n"
    "  pools: []Pool, thp: ?string, thp_wanted: ?string, shm_group: ?int, shm_group_wanted: ?int,\n"
    "  clusters: []ClusterStatus, reserves: []ReservePlan, memory: Memory, daemon: bool,\n"
    "  shm_group_missing: ?string, containers: []Container, daemon_error: ?string,\n"
    "  backing_off: bool, config_error: ?string, warnings: []string\n"
    ")\n"
    "\n"
    "# Would this allocation get huge pages now? Give size_bytes, cluster or data_directory,\n"
    "# and not both of the last two. nodes is a list of NUMA nodes, such as 0-1.\n"
    "method Ask" QUESTION " -> " ANSWER "\n"
    "\n"
    "# The same, after growing the pool. For root, and for owners on behalf of their own clusters.\n"
    "method Reserve" QUESTION " -> " ANSWER "\n"
    "\n"
    "# Reads the config again, and carries the whole plan out. For root.\n"
    "method Apply() -> (\n"
    "  clusters: []ClusterPlan, reserves: []ReservePlan, pools: []PoolPlan, changes: []Change,\n"
    "  changed: bool, short: bool, thp_wanted: ?string, shm_group_wanted: ?int, memory: Memory,\n"
    "  warnings: []string, errors: []string\n"
    ")\n"
    "\n"
    "error PermissionDenied (message: string)\n"
    "\n"
    "error NoSuchCluster (message: string)\n"
    "\n"
    "error InvalidRequest (message: string)\n"
    "\n"
    "# Nothing was done; try again.\n"
    "error Busy (message: string)\n"
    "\n"
    "error Failed (message: string)\n";

static const char SERVICE[] = "# What every Varlink service answers.\n"
                              "interface org.varlink.service\n"
                              "\n"
                              "method GetInfo() -> (vendor: string, product: string, version: string, url: "
                              "string, interfaces: []string)\n"
                              "\n"
                              "method GetInterfaceDescription(interface: string) -> (description: string)\n"
                              "\n"
                              "error InterfaceNotFound (interface: string)\n"
                              "\n"
                              "error MethodNotFound (method: string)\n"
                              "\n"
                              "error MethodNotImplemented (method: string)\n"
                              "\n"
                              "error InvalidParameter (parameter: string)\n";

const char *description_find(const char *interface)
{
    return text_equal(interface, "io.hugekeep")           ? HUGEKEEP
           : text_equal(interface, "org.varlink.service") ? SERVICE
                                                          : NULL;
}
