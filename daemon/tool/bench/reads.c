#include "tool/bench/reads.h"

#include <sys/mman.h>

#include "report/table.h"
#include "tool/bench/own.h"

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
