/* The memory that every backend needs for its caches, got in one call instead of a fault for each page. */
#include "preload/preload.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

#define FIRST_BYTES KiB(768) /* about what a backend fills by the end of its first query */

/* glibc gives a large block a mapping of its own, until a larger one has been freed. mallopt() would do the
 * same, but would also stop that threshold from following the backend's later needs. */
void heap_prepare(void)
{
    void *volatile block = malloc(MiB(1));
    free(block);
}

/* Another allocator does not move the break, and then nothing is done. */
void heap_prefault(void)
{
    char *old_end = sbrk(0);
    void *volatile block = malloc(FIRST_BYTES);
    char *start = old_end + -(uintptr_t)old_end % (uintptr_t)getpagesize(), *end = sbrk(0);

    if (end > start)
        madvise(start, MIN((size_t)(end - start), FIRST_BYTES), MADV_POPULATE_WRITE);
    free(block);
}
