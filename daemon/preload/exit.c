/* A backend's exit, without the tidying of the libraries that the server is linked with. They only free
 * memory that is about to go, and fault in their code and copy the postmaster's pages to do so. Handlers of
 * atexit(), which PostgreSQL and extensions rely on, still run. */
#include <link.h>

#include "preload/preload.h"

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

void exit_prepare(void)
{
    dl_iterate_phdr(count_object, &objects_at_start);
    /* OpenSSL alone tidies up through atexit(), and has this option against it. */
    if (OPENSSL_init_crypto)
        OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
}

#ifdef __GLIBC__
static bool is_backend_ending;
static int exit_status;

/* The compiler gives every object one, which has nothing left to do after the handlers of atexit(). */
static bool has_own_destructor(const struct dl_phdr_info *object)
{
    FOR_EACH(header, object->dlpi_phdr, object->dlpi_phnum) {
        if (header->p_type != PT_DYNAMIC)
            continue;
        for (const ElfW(Dyn) *entry = (void *)(object->dlpi_addr + header->p_vaddr); entry->d_tag; entry++)
            if (entry->d_tag == DT_FINI_ARRAYSZ)
                return entry->d_un.d_val > sizeof(void *);
    }
    return false;
}

static int find_later_destructor(struct dl_phdr_info *object, size_t bytes, void *seen)
{
    count_object(object, bytes, seen);
    return *(size_t *)seen > objects_at_start && has_own_destructor(object);
}

/* The loader calls the program's destructors, then the preloaded libraries', and then the others'. What an
 * extension does in one is not known, so a backend that has loaded such a one ends in the usual way. */
__attribute__((destructor)) static void on_unload(void)
{
    size_t seen = 0;

    if (is_backend_ending && !dl_iterate_phdr(find_later_destructor, &seen)) {
        fcloseall(); /* as exit() flushes, while fflush() could wait for a thread's lock */
        _exit(exit_status);
    }
}

static void note_status(int status, void *unused)
{
    (void)unused;
    is_backend_ending = true;
    exit_status = status;
}
#endif

void exit_shorten(void)
{
#ifdef __GLIBC__
    on_exit(note_status, NULL);
#endif
}
