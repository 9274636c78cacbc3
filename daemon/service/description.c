#include "service/description.h"

#include "base/text.h"

#define QUESTION \
    "(size_bytes: ?int, page_bytes: ?int, cluster: ?string, data_directory: ?string, nodes: ?string)"
#define ANSWER                                                                                      \
    "(fits: bool, pages: ?int, page_bytes: ?int, available: int, unclaimed: int, reason: ?string, " \
    "reason_id: ?string)"

static const char HUGEKEEP[] =
    "# Huge pages for PostgreSQL. Counts are in pages, and what is not known is null.\n"
    "interface io.hugekeep\n"
    "\n"
    "type PoolNode (node: int, total: int, free: int, surplus: int)\n"
    "\n"
    "# total includes surplus, free includes reserved, and available is free minus reserved.\n"
    "type Pool (\n"
    "  page_bytes: int, total: int, free: int, reserved: int, surplus: int, available: int,\n"
    "  overcommit: int, default: bool, nodes: []PoolNode\n"
    ")\n"
    "\n"
    "type ClusterStatus (\n"
    "  name: string, running: bool, pid: ?int, pages: ?int, on_huge_pages: ?bool, next_start_fits: ?bool\n"
    ")\n"
    "\n"
    "# sizing is exact, estimate or last.\n"
    "type ClusterPlan (\n"
    "  name: string, data_directory: ?string, version: ?int, running: bool,\n"
    "  shared_buffers_bytes: ?int, segment_bytes: ?int, sizing: ?string,\n"
    "  page_bytes: ?int, pages: ?int, granted: bool, reason_id: ?string, reason: ?string\n"
    ")\n"
    "\n"
    "type PoolPlan (page_bytes: int, current: int, target: int)\n"
    "\n"
    "type Change (path: string, from: string, to: string)\n"
    "\n"
    "# The pools, read from the kernel on each call.\n"
    "method GetPools() -> (pools: []Pool)\n"
    "\n"
    "# The pools, the kernel's settings and the clusters.\n"
    "method GetStatus() -> (pools: []Pool, thp: ?string, shm_group: ?int, clusters: []ClusterStatus)\n"
    "\n"
    "# Would this allocation get huge pages now? Give size_bytes, cluster or data_directory,\n"
    "# and not both of the last two. nodes is a list of NUMA nodes, such as 0-1.\n"
    "method Ask" QUESTION " -> " ANSWER "\n"
    "\n"
    "# The same, after growing the pool. For root, and for owners on behalf of their own clusters.\n"
    "method Reserve" QUESTION " -> " ANSWER "\n"
    "\n"
    "# Carries the whole plan out. For root.\n"
    "method Apply() -> (clusters: []ClusterPlan, pools: []PoolPlan, changes: []Change)\n"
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
