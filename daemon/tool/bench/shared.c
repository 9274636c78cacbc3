#include "tool/bench/shared.h"

#include "base/mman.h"
#include "kernel/kernel.h"
#include "tool/bench/own.h"

/* Under shmem_enabled = never, the kernel does not align shared memory. */
static char *aligned_hole(uint64_t bytes, uint64_t page_bytes)
{
    char *room = mmap(NULL, bytes + page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (room == MAP_FAILED)
        return NULL;
    munmap(room, bytes + page_bytes);
    return room + (-(uintptr_t)room & (page_bytes - 1));
}

Shared shared_map(Column *column, uint64_t bytes)
{
    bytes = pages_for(bytes, column->page_bytes) * column->page_bytes;
    char *start = mmap(aligned_hole(bytes, column->page_bytes), bytes, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS | column_map_flags(column), -1, 0);

    if (start == MAP_FAILED) {
        error_set(&column->first_touch_missing, -errno, "cannot map %s: %s", SIZE(bytes), strerror(errno));
        return (Shared){ 0 };
    }
    if (column->kind != PAGES_POOL)
        madvise(start, bytes, column->kind == PAGES_THP ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    return (Shared){ start, bytes };
}

void shared_fill(const Shared *shared, Column *column)
{
    for (uint64_t at = 0; at < shared->bytes; at += column->page_bytes) {
        shared->start[at] = 1;
        /* The advice does nothing under shmem_enabled = never, but this does. */
        if (column->kind == PAGES_THP)
            madvise(shared->start + at, column->page_bytes, MADV_COLLAPSE);
    }

    uint64_t thp_bytes = own_bytes("ShmemPmdMapped");
    if (column->kind == PAGES_THP && thp_bytes < shared->bytes / 10 * 9)
        error_set(&column->first_touch_missing, -ENOMEM,
                  "the kernel put only %s of %s on them: memory is fragmented, or " THP_SHMEM_PATH
                  " does not allow it",
                  SIZE(thp_bytes), SIZE(shared->bytes));
}

void shared_touch(const Shared *shared, size_t set, Column *column)
{
    const volatile char *memory = shared->start;
    FirstTouch *best = &column->first_touches[set];
    uint64_t spot = 0;

    /* The first call of each takes page faults of its own. */
    own_cpu_nsec();
    own_page_faults();
    uint64_t faults = own_page_faults();
    double start = own_cpu_nsec();
    for (int i = 0; i < FIRST_TOUCH_READS; i++) {
        spot = spot * RANDOM_FACTOR + 1;
        (void)memory[(spot >> 32) & (SET_BYTES(set) - 1)];
    }
    double read_nsec = (own_cpu_nsec() - start) / FIRST_TOUCH_READS;
    faults = own_page_faults() - faults;

    if (!best->read_nsec || read_nsec < best->read_nsec)
        *best = (FirstTouch){ read_nsec, faults };
}

void shared_unmap(Shared *shared)
{
    if (shared->start)
        munmap(shared->start, shared->bytes);
}
