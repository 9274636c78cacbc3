/* The values of settings, by the rules of one PostgreSQL major. */
#pragma once

#include "postgres/conf/settings.h"

#define VERSION_NEWEST 19
#define BLOCK_BYTES UINT64_C(8192)

/* A refused value reads as its default, and the first refusal is kept: check `result` once, at the end. */
typedef struct {
    const Settings *settings;
    unsigned version;
    Error *error;
    int result;
} Values;

static inline Values values_of(const Settings *settings, unsigned version, Error *error)
{
    return (Values){ settings, version ? version : VERSION_NEWEST, error, 0 };
}

/* Does nothing for a setting that is not set. */
void value_refuse(Values *values, const char *name, const char *format, ...) PRINTF(3, 4);
void value_needs_version(Values *values, const char *name, unsigned since);

/* The result, the default and the range count units of `unit_bytes`; 0 is a number that takes no unit. */
int64_t value_size(Values *values, const char *name, uint64_t unit_bytes, int64_t fallback, int64_t min,
                   int64_t max);
uint64_t value_count(Values *values, const char *name, int64_t fallback, int64_t min, int64_t max);
uint64_t value_shared_buffers(Values *values); /* in blocks */

typedef struct {
    const char *word; /* NULL ends a list */
    int meaning;
} Choice;

int value_choice(Values *values, const char *name, int fallback, const Choice *choices, const char *advice);
bool value_boolean(Values *values, const char *name, bool fallback);

/* Appends the items of a list of files: a, "b c". */
void value_list(Values *values, const char *name, Words *items);
