#include "service/server/description.h"

#include "base/text.h"
#include "report/fields.h"

#define QUESTION                                                                                       \
    "(size_bytes: ?int, page_bytes: ?int, cluster: ?string, data_directory: ?string, nodes: ?string, " \
    "partial: ?bool)"

static char *describe_hugekeep(void)
{
    AUTO_FREE char *types = describe_types();
    AUTO_FREE char *pools = describe_report(VIEW_POOLS);
    AUTO_FREE char *status = describe_report(VIEW_STATUS);
    AUTO_FREE char *plan = describe_report(VIEW_PLAN);
    AUTO_FREE char *answer = describe_answer();

    return text_format(
        "# Huge pages for PostgreSQL. Counts are in pages, and what is not known is null.\n"
        "interface io.hugekeep\n"
        "\n"
        "%s"
        "# The pools, read from the kernel on each call.\n"
        "method GetPools() -> %s\n"
        "\n"
        "# The pools, the kernel's settings and the clusters.\n"
        "method GetStatus() -> %s\n"
        "\n"
        "# Would this allocation get huge pages now? Give size_bytes, cluster or data_directory,\n"
        "# and not both of the last two. nodes is a list of NUMA nodes, such as 0-1.\n"
        "method Ask" QUESTION " -> %s\n"
        "\n"
        "# The same, after growing the pool. For root, and for owners on behalf of their own clusters.\n"
        "# With partial, a pool that cannot grow by all of it grows as far as it may; see unclaimed.\n"
        "method Reserve" QUESTION " -> %s\n"
        "\n"
        "# Reads the config again, and carries the whole plan out. For root.\n"
        "method Apply() -> %s\n"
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
        "# With try_again, the work was cut off, and the same call may well succeed.\n"
        "error Failed (message: string, try_again: ?bool)\n",
        types, pools, status, answer, answer, plan);
}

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

bool description_exists(const char *interface)
{
    return text_equal(interface, "io.hugekeep") || text_equal(interface, "org.varlink.service");
}

char *description_make(const char *interface)
{
    if (text_equal(interface, "io.hugekeep"))
        return describe_hugekeep();
    return description_exists(interface) ? text_copy(SERVICE) : NULL;
}
