/* What huge pages buy on this host: reads on each kind of page, and the clusters' page tables. */
#include "cli/bench.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/file.h"
#include "postgres/json.h"

#define THP_SIZE_PATH "/sys/kernel/mm/transparent_hugepage/hpage_pmd_size"
#define CACHE_PATH "/sys/devices/system/cpu/cpu0/cache/index"
#define PAGE_TABLE_ENTRY_BYTES 8

static _Noreturn void run_child(Column *column, size_t set_count)
{
    AUTO_CLOSE int fd = open("/proc/self/oom_score_adj", O_WRONLY);

    /* Should memory run out, the kernel is to take this process and no database. */
    write_all(fd, "1000", 4);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    bench_measure(column, set_count);
    _exit(EXIT_SUCCESS);
}

/* In a child, so that added pages go back however it ends. Returns the signal that asks us to stop, or 0. */
static int measure_apart(Column *column, size_t set_count, const sigset_t *awaited)
{
    int stop = 0, status = 0;
    pid_t child = fork();

    if (child == 0)
        run_child(column, set_count);
    if (child < 0)
        error_set(&column->missing, -errno, "cannot fork: %s", strerror(errno));
    while (child > 0 && waitpid(child, &status, WNOHANG) == 0) {
        int number = sigwaitinfo(awaited, NULL);
        if (number > 0 && number != SIGCHLD && number != SIGTSTP && kill(child, SIGKILL) == 0)
            stop = number;
    }
    if (isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
    if (WIFSIGNALED(status))
        error_set(&column->missing, -EIO, "the measurement was ended (%s), as a cgroup's limit does",
                  strsignal(WTERMSIG(status)));
    return stop;
}

static void run_column(const Options *options, const Config *config, Column *column, size_t set_count)
{
    static const int signals[] = { SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGTSTP };
    Borrowed borrowed = { .lock_fd = -1 };
    sigset_t awaited, before;

    sigemptyset(&awaited);
    FOR_EACH(number, signals, ARRAY_SIZE(signals))
        sigaddset(&awaited, *number);
    sigprocmask(SIG_BLOCK, &awaited, &before);
    if (column->kind == PAGES_POOL)
        borrowed = bench_borrow(options, config, SET_BYTES(set_count - 1), column);
    int stop = column->missing.text[0] ? 0 : measure_apart(column, set_count, &awaited);
    bench_give_back(&borrowed);
    if (stop) {
        signal(stop, SIG_DFL);
        raise(stop);
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
}

static size_t list_columns(const Host *host, Column *columns)
{
    Column *thp = &columns[1];
    char text[32];

    columns[0] = (Column){ .kind = PAGES_SMALL, .page_bytes = (uint64_t)getpagesize(), .name = { "small" } };
    *thp = (Column){ .kind = PAGES_THP, .name = { "THP" } };
    if (file_read_line(THP_SIZE_PATH, text, sizeof text) < 0 || number_parse(text, &thp->page_bytes) < 0)
        SET(thp->missing.text, "this kernel has none");
    else if (text_equal(host->knobs[KNOB_THP].text, "never"))
        SET(thp->missing.text, THP_PATH " says never");
    for (size_t p = 0; p < host->pool_count; p++) {
        uint64_t page_bytes = host->pools[p].page_bytes;
        columns[2 + p] =
            (Column){ .kind = PAGES_POOL, .page_bytes = page_bytes, .name = size_text(page_bytes) };
    }
    return 2 + host->pool_count;
}

static json_t *column_json(const Column *column, size_t set_count)
{
    static const char *const kinds[] = { "small", "thp", "pool" };
    json_t *object = json_pack("{ss ss so ss? so}", "name", column->name.text, "kind", kinds[column->kind],
                               "page_bytes", json_count_if(column->page_bytes, column->page_bytes), "source",
                               column->source, "missing", json_text(column->missing.text));

    for (int is_random = 0; is_random < 2; is_random++) {
        json_t *rows = column->missing.text[0] ? json_null() : json_array();
        for (size_t set = 0; set < set_count && json_is_array(rows); set++)
            json_array_append_new(rows,
                                  json_pack("{so sf sf}", "working_set_bytes", json_count(SET_BYTES(set)),
                                            "first_nsec", column->timings[set][is_random].first_nsec,
                                            "steady_nsec", column->timings[set][is_random].steady_nsec));
        json_object_set_new(object, is_random ? "random" : "sequential", rows);
    }
    return object;
}

/* The lowest level of a connection's tables, once it has touched all of the segment. */
static json_t *page_tables_json(const json_t *status)
{
    json_t *array = json_array(), *cluster;
    uint64_t small_bytes = (uint64_t)getpagesize();
    size_t index;

    json_array_foreach(json_object_get(status, "clusters"), index, cluster) {
        uint64_t bytes = json_count_at(cluster, "segment_bytes"),
                 page_bytes = json_count_at(cluster, "page_bytes");
        uint64_t small = pages_for(pages_for(bytes, small_bytes) * PAGE_TABLE_ENTRY_BYTES, small_bytes);
        uint64_t huge = pages_for(pages_for(bytes, page_bytes) * PAGE_TABLE_ENTRY_BYTES, small_bytes);
        json_array_append_new(array, json_pack("{sO sO sO so so}", "name", json_object_get(cluster, "name"),
                                               "segment_bytes", json_object_get(cluster, "segment_bytes"),
                                               "on_huge_pages", json_object_get(cluster, "on_huge_pages"),
                                               "small_table_bytes", json_count_if(small, small * small_bytes),
                                               "huge_table_bytes", json_count_if(huge, huge * small_bytes)));
    }
    return array;
}

/* Not from sysconf(), which on AMD adds up caches that one CPU cannot use. */
static json_t *caches_json(void)
{
    json_t *array = json_array();
    char type[32], size[32];
    uint64_t bytes = 0;

    for (int i = 0; file_read_line(PATH(CACHE_PATH "%d/type", i), type, sizeof type) >= 0; i++)
        if (!text_equal(type, "Instruction") &&
            file_read_line(PATH(CACHE_PATH "%d/size", i), size, sizeof size) >= 0 &&
            size_parse(size, &bytes) == 0)
            json_array_append_new(array, json_count(bytes));
    return array;
}

int command_bench(const Options *options)
{
    CLEANUP(config_free) Config config = { 0 };
    json_auto_t *status = NULL;
    uint64_t largest_bytes = options->size_bytes ? options->size_bytes : SET_BYTES(SETS_MAX - 1);
    size_t set_count = 0;
    Error error;
    Host host;

    if (options->root)
        return fail(EXIT_USAGE, "`bench` measures this machine, so it takes no --root");
    if (largest_bytes < SET_BYTES_MIN || largest_bytes > SET_BYTES(SETS_MAX - 1))
        return fail(EXIT_USAGE, "--up-to: the largest working set is from 16kB to 1GB, not %s",
                    SIZE(largest_bytes));
    if (config_load(options->config_file, &config, &error) < 0)
        return fail(EXIT_USAGE, "%s", error.text);
    int r = kernel_read_host(kernel_real(), &host, &error);
    if (r == 0)
        r = status_fetch(options, &status, &error);
    if (r < 0)
        return fail_with(r, &error);

    uint64_t room_bytes =
        size_sub(host.available_bytes, amount_bytes(config.policy.keep_available, host.memory_bytes));
    if (room_bytes < SET_BYTES_MIN)
        return fail(EXIT_SHORT, "keep_available leaves no memory to measure with");
    if (room_bytes < largest_bytes)
        warn_user("keep_available leaves %s, so larger working sets are left out", SIZE(room_bytes));
    while (SET_BYTES(set_count) <= MIN(largest_bytes, room_bytes))
        set_count++;

    Column *columns = mmap(NULL, (2 + POOLS_MAX) * sizeof(Column), PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (columns == MAP_FAILED)
        return fail(EXIT_FAILED, "cannot map memory: %s", strerror(errno));
    json_auto_t *report =
        json_pack("{s[] so so}", "pages", "cache_bytes", caches_json(), "clusters", page_tables_json(status));
    size_t column_count = list_columns(&host, columns);

    signal(SIGCHLD, SIG_DFL);
    FOR_EACH(column, columns, column_count) {
        run_column(options, &config, column, set_count);
        json_array_append_new(json_object_get(report, "pages"), column_json(column, set_count));
    }
    if (options->format == FORMAT_JSON)
        json_print(report);
    else
        bench_print_text(report);
    return columns[0].missing.text[0] ? EXIT_FAILED : EXIT_DONE;
}
