#include "kernel/collapse.h"

#define THP_DIRECTORY "/sys/kernel/mm/transparent_hugepage"

static bool says(Kernel *kernel, const char *path, const char *value)
{
    char choices[128];

    return kernel->read(kernel, path, choices, sizeof choices) == 0 && strstr(choices, PATH("[%s]", value));
}

CollapseSwitches kernel_collapse_switches(Kernel *kernel)
{
    CollapseSwitches switches = { 0 };
    char number[32];

    if (kernel->read(kernel, THP_DIRECTORY "/hpage_pmd_size", number, sizeof number) < 0 ||
        number_parse(text_trim(number), &switches.page_bytes) < 0)
        return switches;

    Path global = path_format(THP_SHMEM_PATH);
    Path of_size =
        path_format(THP_DIRECTORY "/hugepages-%" PRIu64 "kB/shmem_enabled", switches.page_bytes >> 10);
    if (says(kernel, global.text, "deny"))
        return (CollapseSwitches){ switches.page_bytes, global, "deny", "advise", .aligns = false };

    /* Some kernels obey this switch in a collapse, and PostgreSQL gives no advice. Others ignore it. */
    switches.needs = "inherit";
    if (says(kernel, of_size.text, "never"))
        switches.says = "never";
    else if (says(kernel, of_size.text, "advise"))
        switches.says = "advise";
    if (switches.says)
        switches.forbidding = of_size;
    switches.aligns = !says(kernel, global.text, "never");
    return switches;
}
