#include "base/size.h"

#include <ctype.h>
#include <strings.h>

static const char DIGITS[] = "0123456789";

static int unit_shift(const char *unit)
{
    static const char prefixes[] = "KMGTP";

    if (strcasecmp(unit, "B") == 0)
        return 0;
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    if (!prefix)
        return -EINVAL;
    unit++;
    unit += *unit == 'i' || *unit == 'I';
    unit += *unit == 'b' || *unit == 'B';
    return *unit ? -EINVAL : 10 * (int)(prefix - prefixes + 1);
}

int size_parse(const char *text, uint64_t *ret_bytes)
{
    size_t whole = strspn(text, DIGITS);
    size_t fraction = text[whole] == '.' ? strspn(text + whole + 1, DIGITS) : 0;
    if (whole + fraction == 0)
        return -EINVAL;

    size_t length = whole + (fraction ? fraction + 1 : 0);
    const char *unit = text + length + strspn(text + length, " \t");
    if (!*unit && strspn(text, "0.") < length)
        return -EDOM;
    int shift = *unit ? unit_shift(unit) : 0;
    if (shift < 0)
        return shift;

    uint64_t bytes = 0;
    for (size_t i = 0; i < whole; i++)
        bytes = size_add(size_mul(bytes, 10), (uint64_t)(text[i] - '0'));
    /* From the last digit up, and rounded up, so that a size is never less than what was written. */
    uint64_t part = 0;
    for (size_t i = fraction; i > 0; i--)
        part = pages_for(part + ((uint64_t)(text[whole + i] - '0') << shift), 10);

    bytes = size_add(size_mul(bytes, UINT64_C(1) << shift), part);
    if (bytes > SIZE_BYTES_MAX)
        return -ERANGE;
    *ret_bytes = bytes;
    return 0;
}

int duration_parse(const char *text, uint64_t *ret_usec)
{
    static const struct {
        const char *names;
        uint64_t seconds;
    } units[] = {
        { " s sec secs second seconds ", 1 },
        { " m min mins minute minutes ", 60 },
        { " h hr hour hours ", 3600 },
        { " d day days ", 86400 },
    };
    size_t digits = strspn(text, "0123456789");
    const char *name = text + digits + strspn(text + digits, " \t");
    char word[12];

    if (!digits)
        return -EINVAL;
    if (!*name)
        return -EDOM;
    if (strchr(name, ' ') || (size_t)snprintf(word, sizeof word, " %s ", name) >= sizeof word)
        return -EINVAL;
    FOR_EACH(unit, units, ARRAY_SIZE(units)) {
        uint64_t seconds = size_mul(strtoull(text, NULL, 10), unit->seconds);
        if (!strcasestr(unit->names, word))
            continue;
        if (seconds > 366 * UINT64_C(86400))
            return -ERANGE;
        *ret_usec = seconds * 1000000;
        return 0;
    }
    return -EINVAL;
}

int number_parse(const char *text, uint64_t *ret)
{
    if (!*text || text[strspn(text, DIGITS)])
        return -EINVAL;
    errno = 0;
    uint64_t number = strtoull(text, NULL, 10);
    if (errno)
        return -ERANGE;
    *ret = number;
    return 0;
}

SizeText size_text(uint64_t bytes)
{
    static const char *const units[] = { "B", "kB", "MB", "GB", "TB", "PB", "EB" };
    SizeText size;
    unsigned unit = 0;

    while (unit + 1 < ARRAY_SIZE(units) && bytes >> (10 * (unit + 1)))
        unit++;
    uint64_t one = UINT64_C(1) << (10 * unit);
    int decimals = bytes % one != 0 && bytes / one < 100;
    snprintf(size.text, sizeof size.text, "%.*f%s", decimals, (double)bytes / (double)one, units[unit]);
    return size;
}

SizeText pages_text(uint64_t pages, uint64_t page_bytes)
{
    SizeText size;

    snprintf(size.text, sizeof size.text, "%" PRIu64 " page%s of %.16s", pages, pages == 1 ? "" : "s",
             SIZE(page_bytes));
    return size;
}
