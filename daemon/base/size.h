/* Byte counts and durations: parsing, printing, and arithmetic that saturates instead of wrapping. */
#pragma once

#include "base/base.h"

#define KiB(n) ((uint64_t)(n) << 10)
#define MiB(n) ((uint64_t)(n) << 20)
#define GiB(n) ((uint64_t)(n) << 30)
#define SIZE_BYTES_MAX (UINT64_C(1) << 56) /* above any machine, and far from overflow in a sum */

typedef struct {
    char text[48];
} SizeText;

/* Binary units in any case: 512M, 512MB, 512 MiB, 512Mi, 3.7G, 4096B.
 * -EDOM for a bare number other than 0, -ERANGE above SIZE_BYTES_MAX, -EINVAL otherwise. */
int size_parse(const char *text, uint64_t *ret_bytes);

/* A whole number and a unit, in any case: 30s, 15min, 15 minutes, 2h, 1d.
 * -EDOM for a bare number, -ERANGE above a year, -EINVAL otherwise. */
int duration_parse(const char *text, uint64_t *ret_usec);

/* Decimal digits and nothing else. */
int number_parse(const char *text, uint64_t *ret);

/* "2MB", "4.1GB". */
SizeText size_text(uint64_t bytes);
#define SIZE(bytes) (size_text(bytes).text)

/* "72 pages of 2MB", "1 page of 1GB". */
SizeText pages_text(uint64_t pages, uint64_t page_bytes);
#define PAGES(pages, page_bytes) (pages_text(pages, page_bytes).text)

static inline uint64_t size_add(uint64_t a, uint64_t b)
{
    uint64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? UINT64_MAX : sum;
}

static inline uint64_t size_sub(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

static inline uint64_t size_mul(uint64_t a, uint64_t b)
{
    uint64_t product;
    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

static inline uint64_t pages_for(uint64_t bytes, uint64_t page_bytes)
{
    return page_bytes ? bytes / page_bytes + (bytes % page_bytes != 0) : 0;
}

static inline uint64_t round_up(uint64_t number, uint64_t step)
{
    return size_mul(pages_for(number, step), step);
}
