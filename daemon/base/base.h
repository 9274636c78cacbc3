/* base/ has what is not about PostgreSQL or the pools: strings and messages, sizes, files, users and time. It
 * needs libc alone, because libhugekeep.so links it; that is also why the cgroup and NUMA arithmetic is here.
 *
 * This header has the resources that a scope owns, and the small macros that every file uses. */
#pragma once

#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PATH_BYTES 1024 /* PostgreSQL's own limit, MAXPGPATH */

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is a declarator */
#define FOR_EACH(item, array, count) \
    for (__typeof__((array)[0]) *item = (array); item && item != (array) + (count); item++)
/* NOLINTEND(bugprone-macro-parentheses) */

#ifndef TEMP_FAILURE_RETRY /* musl */
#define TEMP_FAILURE_RETRY(call)                         \
    ({                                                   \
        long result_;                                    \
        while ((result_ = (call)) < 0 && errno == EINTR) \
            continue;                                    \
        result_;                                         \
    })
#endif

#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(free_pointer)
#define AUTO_CLOSE CLEANUP(close_descriptor)

/* Moves a resource out of its scope. */
#define TAKE(variable, empty)                     \
    ({                                            \
        __typeof__(variable) taken_ = (variable); \
        (variable) = (empty);                     \
        taken_;                                   \
    })

/* A heap array with its length. NOLINTBEGIN(bugprone-macro-parentheses): `type` is one */
#define LIST_OF(type) \
    struct {          \
        type *items;  \
        size_t count; \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
#define FOR_EACH_IN(item, list) FOR_EACH(item, (list).items, (list).count)
#define ADD_TO(list) APPEND((list).items, (list).count)

/* Grows a heap array by one zeroed element, and yields a pointer to it. */
#define APPEND(array, count) ((array) = array_grow((array), (count), sizeof(*(array))), &(array)[(count)++])

static inline void free_pointer(void *pointer)
{
    free(*(void **)pointer);
}

static inline void close_descriptor(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

/* Every allocation is small and every state change survives a crash, so failing to allocate aborts. */
static inline void *must(void *allocated)
{
    if (!allocated)
        abort();
    return allocated;
}

static inline void *array_grow(void *array, size_t count, size_t element_bytes)
{
    if ((count & (count - 1)) == 0)
        array = must(reallocarray(array, count ? count * 2 : 1, element_bytes));
    memset((char *)array + count * element_bytes, 0, element_bytes);
    return array;
}
