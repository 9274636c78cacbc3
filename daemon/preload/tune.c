/* The switches that act before main(). HUGEKEEP_TUNE=1 makes a backend cheaper to start and to end.
 *
 * It leaves GLIBC_TUNABLES=glibc.malloc.hugetlb=1 alone. That helps large hash joins but not new connections,
 * and lets each backend grow in steps of 2MB. */
#include <link.h>
#include <pthread.h>

#include "preload/preload.h"

/* The memory that every backend needs for its caches, got in one call instead of a fault for each page. */

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

#define FIRST_BYTES KiB(768) /* about what a backend fills by the end of its first query */

/* In the postmaster. glibc gives a large block a mapping of its own, until a larger one has been freed.
 * mallopt() would do the same, but would also stop that threshold from following the backend's later needs.
 */
static void heap_prepare(void)
{
    void *volatile block = malloc(MiB(1));
    free(block);
}

/* In each of its children. Another allocator does not move the break, and then nothing is done. */
static void heap_prefault(void)
{
    char *old_end = sbrk(0);
    void *volatile block = malloc(FIRST_BYTES);
    char *start = old_end + -(uintptr_t)old_end % (uintptr_t)getpagesize(), *end = sbrk(0);

    if (end > start)
        madvise(start, MIN((size_t)(end - start), FIRST_BYTES), MADV_POPULATE_WRITE);
    free(block);
}

/* A backend's exit, without the tidying of the libraries that the server is linked with. They only free
 * memory that is about to go, and fault in their code and copy the postmaster's pages to do so. Handlers of
 * atexit(), which PostgreSQL relies on, still run, and so do the destructors of extensions. */

#define OPENSSL_INIT_NO_ATEXIT 0x80000

/* NULL in a server without OpenSSL. */
int OPENSSL_init_crypto(uint64_t options, const void *settings) __attribute__((weak));

static size_t objects_at_start;

static int count_object(struct dl_phdr_info *object, size_t bytes, void *count)
{
    (void)object, (void)bytes;
    ++*(size_t *)count;
    return 0;
}

/* In the postmaster. */
static void exit_prepare(void)
{
    dl_iterate_phdr(count_object, &objects_at_start);
    /* OpenSSL alone tidies up through atexit(), and has this option against it. */
    if (OPENSSL_init_crypto)
        OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
}

#ifdef __GLIBC__
static bool is_backend_ending;
static int exit_status;

typedef void (*Destructor)(void);

/* Those of the libraries that were loaded after the start: extensions, and what they need. */
typedef struct {
    Destructor items[64];
    size_t count, objects_seen;
} Destructors;

/* 0 if the object has no such entry. */
static uintptr_t dynamic_value(const struct dl_phdr_info *object, long tag)
{
    FOR_EACH(header, object->dlpi_phdr, object->dlpi_phnum) {
        if (header->p_type != PT_DYNAMIC)
            continue;
        for (const ElfW(Dyn) *entry = (void *)(object->dlpi_addr + header->p_vaddr); entry->d_tag; entry++)
            if (entry->d_tag == tag)
                return entry->d_un.d_val;
    }
    return 0;
}

/* The compiler gives every library a DT_FINI and one entry in DT_FINI_ARRAY. An author can put others in
 * their place, which nothing shows, so both are called. More entries are surely the author's, and are left to
 * the loader, which knows what depends on what. */
static int add_destructors(struct dl_phdr_info *object, size_t bytes, void *data)
{
    Destructors *later = data;

    count_object(object, bytes, &later->objects_seen);
    if (later->objects_seen <= objects_at_start)
        return 0;

    uintptr_t array_bytes = dynamic_value(object, DT_FINI_ARRAYSZ), fini = dynamic_value(object, DT_FINI);
    if (array_bytes > sizeof(Destructor) || later->count + 2 > ARRAY_SIZE(later->items))
        return -E2BIG;
    if (array_bytes)
        later->items[later->count++] =
            *(Destructor *)(object->dlpi_addr + dynamic_value(object, DT_FINI_ARRAY));
    if (fini)
        later->items[later->count++] = (Destructor)(object->dlpi_addr + fini);
    return 0;
}

/* The loader calls the program's destructors, then the preloaded libraries', and then the others'. */
__attribute__((destructor)) static void on_unload(void)
{
    Destructors later = { 0 };

    if (!is_backend_ending || dl_iterate_phdr(add_destructors, &later) < 0)
        return;
    FOR_EACH(destructor, later.items, later.count)
        (*destructor)();
    fcloseall(); /* as exit() flushes, while fflush() could wait for a thread's lock */
    _exit(exit_status);
}

static void note_status(int status, void *unused)
{
    (void)unused;
    is_backend_ending = true;
    exit_status = status;
}
#endif

/* In each of its children. */
static void exit_shorten(void)
{
#ifdef __GLIBC__
    on_exit(note_status, NULL);
#endif
}

static bool switch_is_on(const char *name, bool otherwise)
{
    const char *given = getenv(name);

    if (!given || !*given)
        return otherwise;
    if (text_equal(given, "0") || text_equal(given, "1"))
        return *given == '1';
    say("%s: \"%s\" is not 0 or 1; using %d", name, given, otherwise);
    return otherwise;
}

/* The libraries' code and the postmaster's data and heap are left to fault in: a backend touches too few of
 * their pages to pay for mapping them all. */
static void after_fork(void)
{
    static bool is_backend; /* what a backend forks is left alone */
    int error = errno;

    if (!is_backend) {
        is_backend = true;
        heap_prefault();
        exit_shorten();
    }
    errno = error;
}

static void obey_switches(void)
{
    bool tunes = switch_is_on("HUGEKEEP_TUNE", false);

    if (switch_is_on("HUGEKEEP_TEXT", tunes))
        put_code_on_huge_pages();
    if (tunes) {
        heap_prepare();
        exit_prepare();
        pthread_atfork(NULL, NULL, after_fork);
    }
}

__attribute__((constructor)) static void on_load(void)
{
    int error = errno;

    if ((getenv("HUGEKEEP_TUNE") || getenv("HUGEKEEP_TEXT")) && process_is_server() &&
        !process_is_short_run())
        obey_switches();
    errno = error;
}
