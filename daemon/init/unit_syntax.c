#include <ctype.h>

#include "base/file.h"
#include "init/syntax.h"

#define WHITE_SPACE " \t\r\n"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

bool unit_name_parse(const char *name, UnitName *ret)
{
    if (!text_ends_with(name, SERVICE_SUFFIX) || strlen(name) >= UNIT_NAME_BYTES)
        return false;
    for (const char *letter = name; *letter; letter++)
        if (!isalnum((unsigned char)*letter) && !strchr(":-_.\\@", *letter))
            return false;

    SET(ret->prefix, name);
    *strrchr(ret->prefix, '.') = '\0';
    char *at = strchr(ret->prefix, '@');
    ret->has_at = at != NULL;
    SET(ret->instance, at ? at + 1 : "");
    if (at)
        *at = '\0';
    return ret->prefix[0] != '\0';
}

static char *cut_line(UnitLines *lines)
{
    char *line = lines->rest, *end = line + strcspn(line, "\r\n");

    lines->rest = *end ? end + (text_after(end, "\r\n") ? 2 : 1) : end;
    *end = '\0';
    if (lines->counted++ == 0 && text_after(line, BYTE_ORDER_MARK))
        line += strlen(BYTE_ORDER_MARK);
    return line;
}

static bool is_continued(const char *line, size_t length)
{
    size_t backslashes = 0;

    while (backslashes < length && line[length - 1 - backslashes] == '\\')
        backslashes++;
    return backslashes % 2 == 1;
}

char *unit_next_line(UnitLines *lines)
{
    char *joined = NULL, *end = NULL;

    while (*lines->rest) {
        char *line = cut_line(lines), first = line[strspn(line, WHITE_SPACE)];
        size_t length = strlen(line);

        if (first == '#' || first == ';')
            continue;
        if (!joined) {
            joined = end = line;
            lines->number = lines->counted;
        }
        bool goes_on = is_continued(line, length);
        memmove(end, line, length + 1);
        end += length;
        if (!goes_on)
            break;
        end[-1] = ' ';
    }
    return joined ? text_trim(joined) : NULL;
}

/* The number that exactly so many digits spell; 0 if they do not. */
static uint32_t read_digits(const char *in, size_t count, int base)
{
    char digits[9] = "";

    if (strspn(in, base == 8 ? "01234567" : "0123456789abcdefABCDEF") < count)
        return 0;
    memcpy(digits, in, count);
    return (uint32_t)strtoul(digits, NULL, base);
}

static void put_utf8(char **out, uint32_t point)
{
    static const unsigned char leads[] = { 0, 0xC0, 0xE0, 0xF0 };
    int following = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);

    *(*out)++ = (char)(leads[following] | point >> 6 * following);
    while (following-- > 0)
        *(*out)++ = (char)(0x80 | (point >> 6 * following & 0x3F));
}

/* `in` is just after a backslash. Returns how many bytes the escape has there; 0 if it is none. */
static size_t unescape(const char *in, char **out)
{
    static const char letters[] = "abfnrtvs\\\"'", meanings[] = "\a\b\f\n\r\t\v \\\"'";
    const char *letter = *in ? strchr(letters, *in) : NULL;

    if (letter) {
        *(*out)++ = meanings[letter - letters];
        return 1;
    }
    if (*in == 'u' || *in == 'U') {
        size_t digits = *in == 'u' ? 4 : 8;
        uint32_t point = read_digits(in + 1, digits, 16);
        if (!point || point > 0x10FFFF)
            return 0;
        put_utf8(out, point);
        return 1 + digits;
    }
    uint32_t byte = *in == 'x' ? read_digits(in + 1, 2, 16) : read_digits(in, 3, 8);
    if (!byte || byte > 0xFF)
        return 0;
    *(*out)++ = (char)byte;
    return 3;
}

/* Returns the word's end, or NULL. Unlike the shell's, these single quotes do not protect a backslash. */
static const char *read_word(const char *in, Escapes escapes, char *out)
{
    char quote = '\0';

    while (*in && (quote || !strchr(WHITE_SPACE, *in))) {
        char letter = *in++;
        if (quote ? letter == quote : letter == '"' || letter == '\'') {
            quote = quote ? '\0' : letter;
            continue;
        }
        if (letter != '\\') {
            *out++ = letter;
            continue;
        }
        size_t length = escapes == ESCAPES_PLAIN ? 0 : unescape(in, &out);
        if (!length && escapes == ESCAPES_STRICT)
            return NULL;
        if (!length && escapes == ESCAPES_LENIENT)
            *out++ = letter;
        if (!length && *in)
            *out++ = *in++;
        in += length;
    }
    *out = '\0';
    return quote && escapes != ESCAPES_PLAIN ? NULL : in;
}

int unit_split(Words *words, const char *value, Escapes escapes)
{
    AUTO_FREE char *word = must(malloc(strlen(value) + 1));

    while (*(value += strspn(value, WHITE_SPACE))) {
        value = read_word(value, escapes, word);
        if (!value)
            return -EINVAL;
        words_add(words, word);
    }
    return 0;
}

/* Undoes systemd-escape. */
static Path unescape_name(const char *part)
{
    Path plain = { "" };

    for (char *out = plain.text; *part;) {
        size_t length = text_after(part, "\\x") ? unescape(part + 1, &out) : 0;
        if (!length)
            *out++ = *part == '-' ? '/' : *part;
        part += 1 + length;
    }
    return plain;
}

static Path specifier_value(char letter, const char *unit)
{
    /* The user and the directories are the system manager's, whatever User= says. */
    static const char *const fixed[] = { "%%",    "C/var/cache", "E/etc",  "L/var/log", "S/var/lib",
                                         "T/tmp", "V/var/tmp",   "h/root", "t/run",     "uroot",
                                         "groot", "U0",          "G0" };
    UnitName name = { 0 };

    FOR_EACH(row, fixed, ARRAY_SIZE(fixed))
        if (**row == letter)
            return path_format("%s", *row + 1);
    unit_name_parse(unit, &name);
    const char *dash = strrchr(name.prefix, '-'), *last = dash ? dash + 1 : name.prefix;

    switch (letter) {
    case 'n':
        return path_format("%s", unit);
    case 'N':
        return path_format("%s%s%s", name.prefix, name.has_at ? "@" : "", name.instance);
    case 'p':
        return path_format("%s", name.prefix);
    case 'P':
        return unescape_name(name.prefix);
    case 'i':
        return path_format("%s", name.instance);
    case 'I':
        return unescape_name(name.instance);
    case 'j':
        return path_format("%s", last);
    case 'J':
        return unescape_name(last);
    case 'f':
        return path_format("/%s", unescape_name(name.has_at ? name.instance : name.prefix).text);
    default:
        return isalnum((unsigned char)letter) ? path_format(UNTOLD) : path_format("%%%c", letter);
    }
}

char *unit_expand_specifiers(const char *word, const char *unit)
{
    char *expanded = NULL;
    size_t bytes;
    FILE *out = must(open_memstream(&expanded, &bytes));

    for (; *word; word++)
        if (*word == '%' && word[1])
            fputs(specifier_value(*++word, unit).text, out);
        else
            fputc(*word, out);
    fclose(out);
    return must(expanded);
}

void unit_expand_variables(Words *words, const char *argument, const Words *environment)
{
    if (argument[0] == '$' && argument[1] != '{' && argument[1] != '$') {
        const char *value = environment_get(environment, argument + 1);
        unit_split(words, value ? value : "", ESCAPES_PLAIN);
        return;
    }

    AUTO_FREE char *expanded = NULL;
    size_t bytes;
    FILE *out = must(open_memstream(&expanded, &bytes));
    for (const char *in = argument; *in; in++) {
        const char *end = text_after(in, "${") ? strpbrk(in, ":}") : NULL;
        if (end && *end == '}') {
            AUTO_FREE char *name = must(strndup(in + 2, (size_t)(end - in - 2)));
            const char *value = environment_get(environment, name);
            fputs(value ? value : "", out);
            in = end;
        } else {
            in += text_after(in, "$$") != NULL;
            fputc(*in, out);
        }
    }
    fclose(out);
    words_add(words, must(expanded));
}
