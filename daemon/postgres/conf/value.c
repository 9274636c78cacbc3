#include <math.h>
#include <stdarg.h>

#include "base/size.h"
#include "postgres/conf/settings.h"

#define BLANKS " \t\n\r\f\v"

void value_refuse(Values *values, const char *name, const char *format, ...)
{
    const Setting *setting = settings_find(values->settings, name);
    char cause[256];
    va_list arguments;

    if (!setting || values->result < 0)
        return;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    values->result = error_set(values->error, -EINVAL, "%s: %s: \"%.80s\" %s", setting->place, name,
                               setting->value, cause);
}

void value_needs_version(Values *values, const char *name, unsigned since)
{
    if (values->version < since)
        value_refuse(values, name, "cannot be set before PostgreSQL %u, and this is %u; remove the setting",
                     since, values->version);
}

/* The bytes in the unit that is all of `text`, or 0. */
static uint64_t unit_parse(const char *text, unsigned version)
{
    static const char *const units[] = { "B", "kB", "MB", "GB", "TB" };

    for (unsigned i = version < 11; i < ARRAY_SIZE(units); i++) {
        const char *rest = text_after(text, units[i]);
        if (rest && !rest[strspn(rest, BLANKS)])
            return UINT64_C(1) << (10 * i);
    }
    return 0;
}

/* Hexadecimal and octal count too. From 12 on so do fractions, and what was cut off is rounded. */
static bool integer_parse(const char *text, uint64_t unit_bytes, unsigned version, double *ret)
{
    bool rounds = version >= 12;
    char *end;

    errno = 0;
    double number = (double)strtoll(text, &end, 0);
    if (rounds && (errno == ERANGE || (*end && strchr(".eE", *end)))) {
        errno = 0;
        number = strtod(text, &end);
    }
    if (end == text || errno == ERANGE || (!rounds && fabs(number) > INT32_MAX))
        return false;

    end += strspn(end, BLANKS);
    if (*end) {
        uint64_t written_bytes = unit_parse(end, version);
        if (!written_bytes || !unit_bytes)
            return false;
        /* A fraction of a unit is first made a whole number of the next smaller one. */
        if (written_bytes > 1)
            number = rint(number * 1024) / 1024;
        number *= (double)written_bytes / (double)unit_bytes;
    }
    *ret = rounds ? rint(number) : trunc(number);
    return true;
}

int64_t value_size(Values *values, const char *name, uint64_t unit_bytes, int64_t fallback, int64_t min,
                   int64_t max)
{
    const Setting *setting = settings_find(values->settings, name);
    double number;

    if (!setting)
        return fallback;
    if (!integer_parse(setting->value, unit_bytes, values->version, &number)) {
        if (unit_bytes)
            value_refuse(values, name,
                         "is not a size; write a %snumber and one of %skB, MB, GB and TB, spelt just so",
                         values->version < 12 ? "whole " : "", values->version < 11 ? "" : "B, ");
        else
            value_refuse(values, name, "is not a number; write one such as %" PRId64, fallback);
        return fallback;
    }
    if (number < (double)min || number > (double)max) {
        value_refuse(values, name, "is out of range; write from %" PRId64 " to %" PRId64 "%s%s", min, max,
                     unit_bytes ? ", in units of " : "", unit_bytes ? SIZE(unit_bytes) : "");
        return fallback;
    }
    return (int64_t)number;
}

uint64_t value_count(Values *values, const char *name, int64_t fallback, int64_t min, int64_t max)
{
    return value_size(values, name, 0, fallback, min, max);
}

uint64_t value_shared_buffers(Values *values)
{
    int64_t built_in = values->version >= 15 ? 16384 : 1024;
    return value_size(values, "shared_buffers", BLOCK_BYTES, built_in, 16, INT32_MAX / 2);
}

int value_choice(Values *values, const char *name, int fallback, const Choice *choices, const char *advice)
{
    const Setting *setting = settings_find(values->settings, name);

    for (const Choice *choice = choices; setting && choice->word; choice++)
        if (strcasecmp(setting->value, choice->word) == 0)
            return choice->meaning;
    value_refuse(values, name, "is not one of its values; write %s", advice);
    return fallback;
}

/* Unlike a choice, a boolean may be cut short, as long as it stays unambiguous. */
bool value_boolean(Values *values, const char *name, bool fallback)
{
    static const Choice words[] = { { "true", true }, { "false", false }, { "yes", true }, { "no", false },
                                    { "on", true },   { "off", false },   { "1", true },   { "0", false } };
    const Setting *setting = settings_find(values->settings, name);
    size_t length = setting ? strlen(setting->value) : 0;

    FOR_EACH(word, words, ARRAY_SIZE(words))
        if (length > (word->word[0] == 'o') && strncasecmp(setting->value, word->word, length) == 0)
            return word->meaning;
    value_refuse(values, name, "is not a boolean; write on or off");
    return fallback;
}

/* Copies one item, and returns what follows it and its blanks; NULL if there is no item. */
static const char *list_item(const char *in, char *out)
{
    if (*in != '"') {
        size_t length = strcspn(in, ",");
        *(char *)mempcpy(out, in, length) = '\0';
        return *text_trim(out) ? in + length : NULL;
    }
    for (in++; *in != '"' || in[1] == '"'; in += 1 + (*in == '"')) {
        if (!*in)
            return NULL;
        *out++ = *in;
    }
    *out = '\0';
    return in + 1 + strspn(in + 1, BLANKS);
}

void value_list(Values *values, const char *name, Words *items)
{
    const Setting *setting = settings_find(values->settings, name);

    if (!setting || !setting->value[strspn(setting->value, BLANKS)])
        return;
    AUTO_FREE char *item = text_copy(setting->value);
    for (const char *rest = setting->value; (rest = list_item(rest + strspn(rest, BLANKS), item)); rest++) {
        words_add(items, item);
        if (!*rest)
            return;
        if (*rest != ',')
            break;
    }
    value_refuse(values, name, "is not a list; write names with one comma between them");
}

int settings_memory(const Settings *settings, unsigned version, MemorySettings *ret, Error *error)
{
    static const Choice modes[] = {
        { "on", HUGE_PAGES_ON },     { "off", HUGE_PAGES_OFF },
        { "try", HUGE_PAGES_TRY },   { "true", HUGE_PAGES_ON },
        { "false", HUGE_PAGES_OFF }, { "yes", HUGE_PAGES_ON },
        { "no", HUGE_PAGES_OFF },    { "1", HUGE_PAGES_ON },
        { "0", HUGE_PAGES_OFF },     { 0 },
    };
    static const Choice types[] = { { "mmap", false }, { "sysv", true }, { 0 } };
    Values values = values_of(settings, version, error);
    MemorySettings memory;

    value_needs_version(&values, "shared_memory_type", 12);
    value_needs_version(&values, "huge_page_size", 14);
    memory.shared_buffers_bytes = value_shared_buffers(&values) * BLOCK_BYTES;
    memory.huge_pages = value_choice(&values, "huge_pages", HUGE_PAGES_TRY, modes, "on, off or try");
    memory.page_bytes = KiB(value_size(&values, "huge_page_size", KiB(1), 0, 0, INT32_MAX));
    memory.sysv = value_choice(&values, "shared_memory_type", false, types, "mmap or sysv");
    if (values.result == 0)
        *ret = memory;
    return values.result;
}
