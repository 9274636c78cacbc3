#include "tool/advise/own_tables.h"

#include <fcntl.h>

#include "base/size.h"
#include "kernel/proc.h"
#include "postgres/find/process.h"

#define SAMPLES 24
#define LEVELS 3 /* below the top one, which the kernel does not count */
#define PRESENT_OR_SWAPPED (UINT64_C(3) << 62)

/* A table of each level maps a range of addresses, and is needed once any page in that range is mapped. */
typedef struct {
    uint64_t page_bytes, entries; /* of one table */
    uint64_t last_range[LEVELS];
    uint64_t tables;
} Counter;

static void count_address(Counter *counter, uint64_t address)
{
    uint64_t range = address / counter->page_bytes;

    for (int level = 0; level < LEVELS; level++) {
        range /= counter->entries;
        counter->tables += TAKE(counter->last_range[level], range + 1) != range + 1;
    }
}

static void count_mapping(Counter *counter, int pagemap_fd, const MemoryMap *map)
{
    AUTO_FREE uint64_t *entries = must(malloc(counter->page_bytes));
    uint64_t end = map->end / counter->page_bytes;

    for (uint64_t page = map->start / counter->page_bytes, count; page < end; page += count) {
        count = MIN(counter->entries - page % counter->entries, end - page);
        ssize_t got = pread(pagemap_fd, entries, count * sizeof *entries, (off_t)(page * sizeof *entries));
        if (got <= 0)
            return;
        FOR_EACH(entry, entries, (size_t)got / sizeof *entries)
            if (*entry & PRESENT_OR_SWAPPED) {
                count_address(counter, page * counter->page_bytes);
                break;
            }
    }
}

static bool is_segment(const MemoryMap *map, const Usage *usage)
{
    return map->start == usage->ordinary_address || text_after(map->path, "/anon_hugepage");
}

static uint64_t measure_process(pid_t pid, const Usage *usage)
{
    CLEANUP(memory_maps_free) MemoryMaps maps = process_maps(pid);
    AUTO_CLOSE int pagemap_fd = open(proc_path(pid, "pagemap").text, O_RDONLY | O_CLOEXEC);
    uint64_t page_bytes = (uint64_t)getpagesize();
    Counter counter = { page_bytes, .entries = page_bytes / sizeof(uint64_t) };

    if (pagemap_fd < 0)
        return 0;
    FOR_EACH_IN(map, maps)
        if (!text_after(map->rights, "---") && !is_segment(map, usage))
            count_mapping(&counter, pagemap_fd, map);
    return counter.tables * page_bytes;
}

uint64_t own_tables_measure(pid_t postmaster)
{
    CLEANUP(pids_free) Pids processes = process_children(postmaster);
    Usage usage = usage_of_process(postmaster);
    uint64_t bytes = 0, measured = 0;

    *ADD_TO(processes) = postmaster;
    size_t stride = pages_for(processes.count, SAMPLES);
    for (size_t i = stride / 2; i < processes.count; i += stride) {
        uint64_t of_one = measure_process(processes.items[i], &usage);
        bytes += of_one;
        measured += of_one > 0;
    }
    return measured ? bytes / measured : 0;
}
