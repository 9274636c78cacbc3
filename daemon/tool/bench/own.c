#include "tool/bench/own.h"

#include <sys/resource.h>
#include <time.h>

#include "base/file.h"
#include "base/size.h"

double own_cpu_nsec(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

uint64_t own_page_faults(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (uint64_t)(usage.ru_minflt + usage.ru_majflt);
}

uint64_t own_bytes(const char *field)
{
    AUTO_FREE char *text = NULL;

    if (file_read("/proc/self/smaps_rollup", &text, NULL) < 0)
        return 0;
    return KiB(field_number(text, field));
}
