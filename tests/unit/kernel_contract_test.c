/* One script against the simulated kernel and the real one: after every step, both must read the same. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/file.h>
#include <sys/mman.h>

#include "base/file.h"
#include "simulated_kernel.h"

#include <cmocka.h>

#define PAGE_BYTES MiB(2)
#define POOL "/sys/kernel/mm/hugepages/hugepages-2048kB/"
#define NODE "/sys/devices/system/node/node0/hugepages/hugepages-2048kB/"
#define SLOTS 2

typedef struct {
    enum {
        WRITE,
        MAP,
        UNMAP
    } what;
    const char *path, *value;
    size_t slot;
    uint64_t pages, touched;
} Step;

#define WRITES(file, text)                     \
    {                                          \
        WRITE, .path = (file), .value = (text) \
    }
#define MAPS(into, count, used)                                  \
    {                                                            \
        MAP, .slot = (into), .pages = (count), .touched = (used) \
    }
#define UNMAPS(from)          \
    {                         \
        UNMAP, .slot = (from) \
    }

static const Step SCRIPT[] = {
    WRITES(THP_PATH, "madvise"),
    WRITES(SHM_GROUP_PATH, "0"),
    MAPS(0, 1, 0),
    /* A mapping is reserved at once, touched or not, and whole or not at all. */
    WRITES(POOL "nr_hugepages", "8"),
    MAPS(0, 5, 2),
    MAPS(1, 4, 0),
    MAPS(1, 2, 2),
    /* Lowering the pool under it makes surplus, raising it takes that back, and unmapping loses it. */
    WRITES(POOL "nr_hugepages", "1"),
    WRITES(NR_HUGEPAGES_PATH, "3"),
    UNMAPS(1),
    UNMAPS(0),
    MAPS(0, 5, 0),
    MAPS(0, 3, 0),
    WRITES(NODE "nr_hugepages", "1"),
    WRITES(NODE "nr_hugepages", "6"),
    WRITES(NODE "nr_hugepages", "0"),
    UNMAPS(0),
    /* Overcommit adds surplus on demand, up to its limit. */
    WRITES(POOL "nr_hugepages", "2"),
    WRITES(POOL "nr_overcommit_hugepages", "4"),
    MAPS(0, 7, 0),
    MAPS(0, 5, 1),
    MAPS(1, 2, 0),
    MAPS(1, 1, 1),
    WRITES(POOL "nr_hugepages", "4"),
    WRITES(POOL "nr_overcommit_hugepages", "0"),
    UNMAPS(1),
    WRITES(POOL "nr_hugepages", "9"),
    UNMAPS(0),
    /* What is refused changes nothing. */
    WRITES(POOL "nr_hugepages", "many"),
    WRITES(POOL "free_hugepages", "1"),
    WRITES(NODE "resv_hugepages", "1"),
    WRITES("/sys/kernel/mm/hugepages/hugepages-3kB/nr_hugepages", "1"),
    WRITES(THP_PATH, "sometimes"),
    WRITES(SHM_GROUP_PATH, "104"),
    WRITES(THP_PATH, "always"),
};

static struct {
    int lock_fd;
    bool is_changed;
    Host before;
    char *addresses[SLOTS];
    uint64_t bytes[SLOTS];
} real = { .lock_fd = -1 };

static void unmap_really(size_t slot)
{
    if (real.bytes[slot])
        munmap(real.addresses[slot], TAKE(real.bytes[slot], 0));
}

static int step_really(const Step *step)
{
    if (step->what == WRITE)
        return kernel_real()->write(kernel_real(), step->path, step->value);
    unmap_really(step->slot);
    if (step->what == UNMAP)
        return 0;

    char *address = mmap(NULL, step->pages * PAGE_BYTES, PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0);
    if (address == MAP_FAILED)
        return -errno;
    real.addresses[step->slot] = address;
    real.bytes[step->slot] = step->pages * PAGE_BYTES;
    for (uint64_t page = 0; page < step->touched; page++)
        address[page * PAGE_BYTES] = 1;
    return 0;
}

static int step_simulated(SimulatedKernel *kernel, Mapping *mapping, const Step *step)
{
    if (step->what == WRITE)
        return kernel->kernel.write(&kernel->kernel, step->path, step->value);
    simulated_unmap(kernel, mapping);
    if (step->what == MAP && !simulated_map(kernel, 0, step->pages, mapping))
        return -ENOMEM;
    simulated_touch(kernel, mapping, step->touched);
    return 0;
}

/* Both the files themselves and what kernel_read_host() makes of them. */
static Path describe(Kernel *kernel, size_t step, int result)
{
    static const char *const files[] = { NR_HUGEPAGES_PATH,        POOL "nr_hugepages",
                                         POOL "free_hugepages",    POOL "resv_hugepages",
                                         POOL "surplus_hugepages", NODE "nr_hugepages",
                                         NODE "free_hugepages",    NODE "surplus_hugepages" };
    char text[32];
    Host host;

    assert_int_equal(kernel_read_host(kernel, &host, NULL), 0);
    const Pool *pool = &host.pools[host_find_pool(&host, 0)];
    Path words = path_format("step %zu gave %d: %" PRIu64 " kept, %" PRIu64 " in use, overcommit %" PRIu64
                             ", THP %s, group %s, files",
                             step, result, pool_persistent(pool), pool_in_use(pool), pool->overcommit,
                             host.knobs[KNOB_THP].text, step ? host.knobs[KNOB_SHM_GROUP].text : "");
    FOR_EACH(file, files, ARRAY_SIZE(files)) {
        assert_int_equal(kernel->read(kernel, *file, text, sizeof text), 0);
        words = path_format("%s %s", words.text, text_trim(text));
    }
    return words;
}

static const char *take_the_pool(void)
{
    if (geteuid() != 0 || access(NODE "nr_hugepages", W_OK) < 0 || access(THP_PATH, W_OK) < 0)
        return "needs root, THP and a writable pool of 2MB pages";
    real.lock_fd = open("/run/lock/hugekeep-tests.lock", O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    assert_int_equal(flock(real.lock_fd, LOCK_EX), 0);
    assert_int_equal(kernel_read_host(kernel_real(), &real.before, NULL), 0);

    const Pool *pool = &real.before.pools[host_find_pool(&real.before, PAGE_BYTES)];
    if (!pool->is_default || pool->node_count != 1)
        return "needs one NUMA node, and 2MB as the default page size";
    return pool->total || pool->overcommit ? "this machine's huge pages are in service" : NULL;
}

static int restore_the_pool(void **state)
{
    Kernel *kernel = kernel_real();
    int r = 0;

    (void)state;
    for (size_t slot = 0; slot < SLOTS; slot++)
        unmap_really(slot);
    if (real.is_changed) {
        r |= kernel->write(kernel, POOL "nr_overcommit_hugepages", "0");
        r |= kernel->write(kernel, POOL "nr_hugepages", "0");
        for (Knob knob = 0; knob < KNOB_COUNT; knob++)
            r |= kernel->write(kernel, kernel_knob_path(knob), real.before.knobs[knob].text);
    }
    close_descriptor(&real.lock_fd);
    return r;
}

static void simulated_kernel_does_what_the_real_one_does(void **state)
{
    SimulatedKernel kernel = simulated_kernel(GiB(1));
    Mapping mappings[SLOTS] = { 0 };
    const char *obstacle = take_the_pool();

    (void)state;
    if (obstacle) {
        print_message("# %s\n", obstacle);
        skip();
    }
    real.is_changed = true;
    simulated_add_pool(&kernel, PAGE_BYTES);
    for (size_t i = 0; i < ARRAY_SIZE(SCRIPT); i++) {
        int simulated = step_simulated(&kernel, &mappings[SCRIPT[i].slot], &SCRIPT[i]);
        int really = step_really(&SCRIPT[i]);
        assert_string_equal(describe(&kernel.kernel, i, simulated).text,
                            describe(kernel_real(), i, really).text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(simulated_kernel_does_what_the_real_one_does, restore_the_pool),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
