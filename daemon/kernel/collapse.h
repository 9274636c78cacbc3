/* The kernel's switches that bear on MADV_COLLAPSE of shared memory. */
#pragma once

#include <sys/mman.h>

#include "base/file.h"
#include "kernel/kernel.h"

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

#define THP_SHMEM_PATH "/sys/kernel/mm/transparent_hugepage/shmem_enabled"

typedef struct {
    uint64_t page_bytes; /* of a transparent huge page; 0 if the kernel has none */
    Path forbidding;     /* the switch that may make the kernel refuse, or "" */
    const char *says;    /* its value */
    const char *needs;   /* the value that allows it */
    bool aligns;         /* a segment that is mapped now starts at a multiple of page_bytes */
} CollapseSwitches;

CollapseSwitches kernel_collapse_switches(Kernel *kernel);
