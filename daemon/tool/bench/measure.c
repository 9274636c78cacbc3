/* The timings, which children of run.c take. */
#include "tool/bench/measure.h"

#include <sys/resource.h>
#include <time.h>

#include "base/mman.h"
#include "kernel/kernel.h"
#include "report/table.h"

/* CPU time, so that waiting behind other processes does not count. */
static double own_cpu_nsec(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static uint64_t own_page_faults(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (uint64_t)(usage.ru_minflt + usage.ru_majflt);
}

/* A field of smaps_rollup. */
static uint64_t own_bytes(const char *field)
{
    AUTO_FREE char *text = NULL;

    if (file_read("/proc/self/smaps_rollup", &text, NULL) < 0)
        return 0;
    return KiB(field_number(text, field));
}

/* Passes over a working set. Each cache line names the next, so reads cannot overlap. */

#define SLICES 5
#define READS_A_SLICE (1 << 18)

typedef struct {
    _Alignas(64) volatile uint64_t next;
} Line;

/* The first pass has to write: memory that was only read is all one page of zeros. */
static double first_pass(Line *lines, uint64_t count, Pattern pattern)
{
    /* Any factor of the form 4n + 1 visits each of a power of two of lines once. */
    uint64_t factor = pattern == PATTERN_RANDOM ? RANDOM_FACTOR : 1;
    double start = own_cpu_nsec();

    for (uint64_t i = 0, at = 0; i < count; i++) {
        uint64_t next = (at * factor + 1) & (count - 1);
        lines[at].next = next;
        at = next;
    }
    return (own_cpu_nsec() - start) / (double)count;
}

/* The best slice is the one that the rest of the host disturbed least. */
static double steady_state(const Line *lines)
{
    double best = 0;
    uint64_t at = 0;

    for (int slice = 0; slice < SLICES; slice++) {
        double start = own_cpu_nsec();
        for (int i = 0; i < READS_A_SLICE; i++)
            at = lines[at].next;
        double took = own_cpu_nsec() - start;
        best = slice ? MIN(best, took) : took;
    }
    return best / READS_A_SLICE;
}

static int measure_one(Column *column, size_t set, Pattern pattern, uint64_t largest_bytes)
{
    uint64_t page_bytes = column->page_bytes, used_bytes = pages_for(largest_bytes, page_bytes) * page_bytes;
    bool is_pool = column->kind == PAGES_POOL;
    /* Always the largest set's size, so that the daemon sees all that it reserved in use; and room to align
     * THP. */
    uint64_t bytes = used_bytes + (is_pool ? 0 : page_bytes);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | column_map_flags(column);

    char *mapping = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (mapping == MAP_FAILED)
        return error_set(&column->missing, -errno, "cannot map %s: %s", SIZE(bytes), strerror(errno));
    Line *lines = (Line *)(mapping + (-(uintptr_t)mapping & (page_bytes - 1)));
    if (!is_pool)
        madvise(lines, used_bytes, column->kind == PAGES_THP ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);

    Timing *timing = &column->timings[pattern][set];
    timing->first_nsec = first_pass(lines, SET_BYTES(set) / sizeof(Line), pattern);
    timing->steady_nsec = steady_state(lines);
    uint64_t thp_bytes = own_bytes("AnonHugePages");
    munmap(mapping, bytes);
    if (column->kind == PAGES_THP && thp_bytes < SET_BYTES(set) / 10 * 9)
        return error_set(
            &column->missing, -ENOMEM,
            "the kernel put only %s of %s on them: memory is fragmented, or THP is off for this process",
            SIZE(thp_bytes), SIZE(SET_BYTES(set)));
    return 0;
}

void reads_measure(Column *column, size_t set_count)
{
    size_t steps = PATTERN_COUNT * set_count;

    for (size_t step = 0; step < steps; step++) {
        size_t set = step / PATTERN_COUNT;
        if (isatty(STDERR_FILENO))
            fprintf(stderr, "\r\033[K%s pages %s %s", column->name.text, bar(step, steps).text,
                    SIZE(SET_BYTES(set)));
        if (measure_one(column, set, (Pattern)(step % PATTERN_COUNT), SET_BYTES(set_count - 1)) < 0)
            return;
    }
}

/* What a new backend pays. fork() copies no page tables for shared memory, so a child takes page faults for
 * pages that have long been there. */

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
                  " is not set to advise",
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
