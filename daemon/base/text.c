#include "base/text.h"

#include <ctype.h>
#include <stdarg.h>

#define STRAY_BYTE_BASE 0x10FF00u

const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && text_equal(text + length - suffix_length, suffix);
}

char *text_trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    for (size_t end = strlen(text); end > 0 && isspace((unsigned char)text[end - 1]); end--)
        text[end - 1] = '\0';
    return text;
}

char *text_copy(const char *text)
{
    return must(strdup(text));
}

PRINTF(1, 0) static char *format_list(const char *format, va_list arguments)
{
    char *text;
    return must(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *text_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = format_list(format, arguments);
    va_end(arguments);
    return text;
}

/* The buffer is full. The mark replaces whole characters. */
static void mark_as_cut(char *buffer, size_t buffer_bytes)
{
    static const char mark[] = "…";

    if (buffer_bytes < sizeof mark)
        return;
    size_t at = buffer_bytes - sizeof mark;
    while (at > 0 && (buffer[at] & 0xC0) == 0x80)
        at--;
    memcpy(buffer + at, mark, sizeof mark);
}

bool text_set(char *buffer, size_t buffer_bytes, const char *text)
{
    size_t length = text ? strlen(text) : 0, kept = MIN(length, buffer_bytes - 1);

    if (kept)
        memmove(buffer, text, kept);
    buffer[kept] = '\0';
    if (kept < length)
        mark_as_cut(buffer, buffer_bytes);
    return kept == length;
}

bool text_vprint(char *buffer, size_t buffer_bytes, const char *format, va_list arguments)
{
    bool fits = (size_t)vsnprintf(buffer, buffer_bytes, format, arguments) < buffer_bytes;

    if (!fits)
        mark_as_cut(buffer, buffer_bytes);
    return fits;
}

bool text_print(char *buffer, size_t buffer_bytes, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    bool fits = text_vprint(buffer, buffer_bytes, format, arguments);
    va_end(arguments);
    return fits;
}

Message message_format(const char *format, ...)
{
    Message message;
    va_list arguments;

    va_start(arguments, format);
    text_vprint(message.text, sizeof message.text, format, arguments);
    va_end(arguments);
    return message;
}

size_t text_distance(const char *a, const char *b)
{
    size_t row[65], a_length = strnlen(a, 64), b_length = strnlen(b, 64);

    for (size_t j = 0; j < ARRAY_SIZE(row); j++)
        row[j] = j;
    for (size_t i = 1; i <= a_length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= b_length; j++) {
            size_t replace =
                diagonal + (tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]));
            size_t insert = MIN(row[j], row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = MIN(replace, insert);
        }
    }
    return row[b_length];
}

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

uint64_t hash_text(uint64_t hash, const char *text)
{
    return hash_bytes(hash, text, strlen(text) + 1);
}

/* By its first byte, whose leading ones tell it; 0 where no sequence can start. */
static size_t utf8_length(unsigned char first)
{
    size_t ones = 0;

    while (first & 0x80u >> ones)
        ones++;
    if (ones == 0)
        return 1;
    return ones >= 2 && ones <= 4 ? ones : 0;
}

/* The length of the well-formed UTF-8 sequence at `text`, or 0. */
static size_t utf8_decode(const char *text, uint32_t *ret_point)
{
    static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
    const unsigned char *byte = (const unsigned char *)text;
    size_t length = utf8_length(*byte);
    uint32_t point = length == 1 ? *byte : *byte & (0x7Fu >> length);

    for (size_t i = 1; i < length; i++) {
        if ((byte[i] & 0xC0) != 0x80)
            return 0;
        point = point << 6 | (byte[i] & 0x3Fu);
    }
    *ret_point = point;
    return point < least[length] || point > 0x10FFFF || (point >= 0xD800 && point <= 0xDFFF) ? 0 : length;
}

static bool stands_for_byte(uint32_t point)
{
    return point >= STRAY_BYTE_BASE + 0x80;
}

char *text_to_utf8(const char *bytes)
{
    char *text = must(calloc(strlen(bytes) + 1, 4)), *out = text;

    while (*bytes) {
        uint32_t point = 0;
        size_t length = utf8_decode(bytes, &point);
        if (length && !stands_for_byte(point)) {
            out = mempcpy(out, bytes, length);
            bytes += length;
            continue;
        }
        unsigned stray = (unsigned char)*bytes++;
        out += sprintf(out, "\xF4\x8F%c%c", 0xBC | stray >> 6, 0x80 | (stray & 0x3F));
    }
    return text;
}

char *text_from_utf8(char *text)
{
    char *out = text;

    for (const char *in = text; *in;) {
        uint32_t point = 0;
        if (utf8_decode(in, &point) && stands_for_byte(point)) {
            *out++ = (char)(point - STRAY_BYTE_BASE);
            in += 4;
        } else {
            *out++ = *in++;
        }
    }
    *out = '\0';
    return text;
}

/* The controls, the separators of lines, and what changes the direction of the text that follows. */
static bool is_control(uint32_t point)
{
    static const struct {
        uint32_t first, last;
    } ranges[] = { { 0, 0x1F },        { 0x7F, 0x9F },     { 0x61C, 0x61C },
                   { 0x200E, 0x200F }, { 0x2028, 0x202E }, { 0x2066, 0x2069 } };

    FOR_EACH(range, ranges, ARRAY_SIZE(ranges))
        if (point >= range->first && point <= range->last)
            return true;
    return false;
}

char *text_printable_without(const char *bytes, const char *unwanted)
{
    char *text = must(calloc(strlen(bytes) + 1, 4)), *out = text;

    while (*bytes) {
        uint32_t point = 0;
        size_t length = utf8_decode(bytes, &point);
        if (!length || is_control(point) || strchr(unwanted, *bytes)) {
            /* The rest of its sequence then follows as stray bytes. */
            out += sprintf(out, "\\x%02x", (unsigned char)*bytes++);
            continue;
        }
        if (stands_for_byte(point))
            out += sprintf(out, "\\x%02x", point - STRAY_BYTE_BASE);
        else
            out = mempcpy(out, bytes, length);
        bytes += length;
    }
    return text;
}

char *text_printable(const char *bytes)
{
    return text_printable_without(bytes, "");
}

static void words_take(Words *words, char *word)
{
    words->items = must(reallocarray(words->items, words->count + 2, sizeof(char *)));
    words->items[words->count++] = word;
    words->items[words->count] = NULL;
}

void words_add(Words *words, const char *word)
{
    words_take(words, text_copy(word));
}

void words_add_format(Words *words, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    words_take(words, format_list(format, arguments));
    va_end(arguments);
}

void words_add_all(Words *words, const Words *more)
{
    FOR_EACH_IN(word, *more)
        words_add(words, *word);
}

static int compare_words(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void words_sort(Words *words)
{
    if (words->count)
        qsort(words->items, words->count, sizeof *words->items, compare_words);
}

bool words_have(const Words *words, const char *word)
{
    for (size_t i = 0; i < words->count; i++)
        if (text_equal(words->items[i], word))
            return true;
    return false;
}

void words_free(Words *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->items[i]);
    free(words->items);
    *words = (Words){ 0 };
}

int words_split(Words *words, const char *line)
{
    AUTO_FREE char *word = must(malloc(strlen(line) + 1));

    while (*(line += strspn(line, " \t\r\n"))) {
        char *out = word, quote = 0;
        for (; *line && (quote || !strchr(" \t\r\n", *line)); line++) {
            if (quote ? *line == quote : *line == '"' || *line == '\'')
                quote = quote ? '\0' : *line;
            else if (*line == '\\' && line[1] && (!quote || (quote == '"' && strchr("\"\\$`", line[1]))))
                *out++ = *++line;
            else
                *out++ = *line;
        }
        if (quote)
            return -EINVAL;
        *out = '\0';
        words_add(words, word);
    }
    return 0;
}
