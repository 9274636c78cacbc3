/* JSON values for what may be any bytes, or not known. */
#pragma once

#include <jansson.h>

#include "report/report.h"

/* null for NULL and for "". */
static inline json_t *json_text(const char *bytes)
{
    if (!bytes || !*bytes)
        return json_null();
    AUTO_FREE char *text = text_to_utf8(bytes);
    return json_string(text);
}

/* The bytes that json_text() was given; "" for anything but a string. False if they were cut. */
static inline bool json_get_text(const json_t *value, char *buffer, size_t buffer_bytes)
{
    AUTO_FREE char *text = text_copy(json_is_string(value) ? json_string_value(value) : "");
    return text_set(buffer, buffer_bytes, text_from_utf8(text));
}

static inline json_t *json_count(uint64_t count)
{
    return json_integer((json_int_t)MIN(count, (uint64_t)INT64_MAX));
}

static inline json_t *json_count_if(bool known, uint64_t count)
{
    return known ? json_count(count) : json_null();
}

static inline json_t *count_to_json(Count count)
{
    return json_count_if(count.known, count.value);
}

static inline json_t *json_boolean_if(bool known, bool value)
{
    return known ? json_boolean(value) : json_null();
}

/* Members of an object, with 0, false and "" for what is absent or null. */
static inline uint64_t json_count_at(const json_t *object, const char *key)
{
    json_int_t count = json_integer_value(json_object_get(object, key));
    return count > 0 ? (uint64_t)count : 0;
}

static inline bool json_true_at(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static inline const char *json_string_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}
