/* What the kernel's settings say of transparent huge pages. */
#include <sys/prctl.h>

#include "preload/preload.h"

#define REMEDY "set thp_shmem = advise under [kernel] in hugekeep.conf"

uint64_t thp_bytes(void)
{
    return number_after(THP_DIRECTORY "/hpage_pmd_size", "");
}

Path thp_shared_obstacle(void)
{
    static const char global_file[] = THP_DIRECTORY "/shmem_enabled";
    Path sized_file = path_format(THP_DIRECTORY "/hugepages-%" PRIu64 "kB/shmem_enabled", thp_bytes() >> 10);
    Path global = line_after(global_file, ""), sized = line_after(sized_file.text, "");
    bool inherits = !*sized.text || strstr(sized.text, "[inherit]");

    if (!*global.text)
        return path_format("there is no %s", global_file);
    /* Newer kernels add a flag that exempts the mappings which ask. */
    if (prctl(PR_GET_THP_DISABLE, 0L, 0L, 0L, 0L) == 1)
        return path_format("PR_SET_THP_DISABLE is set for it; find what set that");
    if (strstr(global.text, "[deny]"))
        return path_format("%s is deny; write never to it, and " REMEDY, global_file);
    if (strstr(sized.text, "[never]"))
        return path_format("%s is never; write inherit to it, and " REMEDY, sized_file.text);
    if (inherits && strstr(global.text, "[never]"))
        return path_format("%s is never; " REMEDY, global_file);
    return (Path){ "" };
}
