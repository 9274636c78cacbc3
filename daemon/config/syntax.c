/* INI text as people save it, turned into section headings and settings. inih parses each line; this adds
 * what only Debian's build of it, or none, can do: long lines and names, quotes, and # after a value. */
#include "config/syntax.h"

#include <ctype.h>
#include <ini.h>
#include <stdarg.h>

#include "base/file.h"
#include "base/text.h"

#define BLANKS " \t"
#define INIH_LINE_BYTES 190 /* a little under what every build of it takes */

/* What inih makes of one line. */
typedef struct {
    char heading[INIH_LINE_BYTES], key[INIH_LINE_BYTES], value[INIH_LINE_BYTES];
} Parts;

int syntax_fail(const Syntax *syntax, const char *format, ...)
{
    Error cause;
    va_list arguments;

    va_start(arguments, format);
    text_vprint(cause.text, sizeof cause.text, format, arguments);
    va_end(arguments);
    AUTO_FREE char *printable = text_printable(cause.text);
    return error_set(syntax->error, -EINVAL, "%s:%u: %s", syntax->path, syntax->line, printable);
}

static bool starts_comment(char c)
{
    return c == '#' || c == ';';
}

static bool is_quote(char c)
{
    return c == '"' || c == '\'';
}

static bool only_comment(const char *text)
{
    text += strspn(text, BLANKS);
    return !*text || starts_comment(*text);
}

/* Within quotes the quote itself is doubled, as in postgresql.conf, or follows a backslash. */
static bool escapes_quote(const char *at, char quote)
{
    return (*at == quote || *at == '\\') && at[1] == quote;
}

static char *closing_quote(char *value)
{
    for (char *at = value + 1; *at; at++)
        if (escapes_quote(at, *value))
            at++;
        else if (*at == *value)
            return at;
    return NULL;
}

static char *unquote(char *value, const char *end)
{
    char quote = *value, *out = value;

    for (const char *in = value + 1; in < end; *out++ = *in++)
        in += escapes_quote(in, quote);
    *out = '\0';
    return value;
}

char *syntax_value(char *raw_value, ValueStyle style)
{
    char *value = raw_value + strspn(raw_value, BLANKS), *at, quote = 0;
    bool after_blank = true;

    if (is_quote(*value)) {
        const char *end = closing_quote(value);
        if (!end)
            return NULL;
        if (only_comment(end + 1))
            return text_trim(unquote(value, end));
    }
    for (at = value; *at; at++) {
        if (!quote && starts_comment(*at) && (style == VALUE_WORD || after_blank))
            break;
        after_blank = isblank((unsigned char)*at);
        if (style != VALUE_COMMAND)
            continue;
        if (*at == '\\' && at[1] && quote != '\'')
            at++;
        else if (*at == quote)
            quote = '\0';
        else if (!quote && is_quote(*at))
            quote = *at;
    }
    *at = '\0';
    return quote ? NULL : text_trim(value);
}

/* A copy with plain line ends, and without what editors and web pages slip in. */
static char *plain_copy(const char *text, size_t bytes)
{
    static const struct {
        const char *from, *to;
    } swaps[] = {
        { "\r\n", "\n" },   { "\r", "\n" },     { "\uFEFF", "" },  { "\u200B", "" },
        { "\u00A0", " " },  { "\u202F", " " },  { "\u2018", "'" }, { "\u2019", "'" },
        { "\u201C", "\"" }, { "\u201D", "\"" }, { "\x1A", "" },
    };
    char *copy = must(strndup(text, bytes)), *out = copy;

    for (const char *in = copy; *in;) {
        const char *after = NULL;
        for (size_t i = 0; !isprint((unsigned char)*in) && !after && i < ARRAY_SIZE(swaps); i++)
            if ((after = text_after(in, swaps[i].from)))
                out = mempcpy(out, swaps[i].to, strlen(swaps[i].to));
        if (after)
            in = after;
        else
            *out++ = *in++;
    }
    *out = '\0';
    return copy;
}

static int read_heading(Syntax *syntax, char *line, const Parts *parts)
{
    /* inih stops short of a name that is long or holds ] or ;, as a path may, and ignores what follows. */
    char *end = line + 1 + strlen(parts->heading);
    while (*end && !(*end == ']' && only_comment(end + 1)))
        end++;
    if (!*end)
        return syntax_fail(syntax, "\"%.80s\" is not a section heading; end the line with ]", line);
    *end = '\0';

    char *word = text_trim(line + 1), *name = word + strcspn(word, BLANKS);
    if (*name)
        *name++ = '\0';
    name = text_trim(name);
    if (is_quote(*name)) {
        end = closing_quote(name);
        if (!end || end[1])
            return syntax_fail(syntax, "the quotes in %.80s do not enclose the name; remove them", name);
        unquote(name, end);
    }
    return syntax->on_section(syntax->context, word, name);
}

static int read_setting(Syntax *syntax, char *line, Parts *parts)
{
    char *separator = strpbrk(line, "=:");

    /* inih cuts a long line, takes a ; for a comment even within quotes, and has more blanks than we do. */
    if (separator && separator > line && (strlen(line) >= INIH_LINE_BYTES || strpbrk(line, ";\f\v"))) {
        *separator = '\0';
        return syntax->on_setting(syntax->context, text_trim(line), separator + 1);
    }
    if (!*parts->key)
        return syntax_fail(
            syntax, "\"%.80s\" is not a setting; write KEY = VALUE on one line, or # before a comment", line);
    return syntax->on_setting(syntax->context, parts->key, parts->value);
}

static int keep_parts(void *user, const char *heading, const char *key, const char *value)
{
    Parts *parts = user;

    SET(parts->heading, heading);
    if (key && *key && value) {
        SET(parts->key, key);
        SET(parts->value, value);
    }
    return 1;
}

/* inih gets one line at a time, as it gives no line numbers and would join an indented line to the last.
 * It tells of a heading only along with a setting, so an empty one follows. */
static int read_line(Syntax *syntax, char *line)
{
    Parts parts = { 0 };

    if (only_comment(line))
        return 0;
    ini_parse_string(MESSAGE("%.*s\n=", INIH_LINE_BYTES - 1, line), keep_parts, &parts);
    return *line == '[' ? read_heading(syntax, line, &parts) : read_setting(syntax, line, &parts);
}

int syntax_read(Syntax *syntax, const char *text, size_t bytes)
{
    AUTO_FREE char *copy = plain_copy(text, bytes);
    bool has_nul = memchr(text, '\0', bytes);
    int r = 0;

    syntax->line = 0;
    for (char *rest = copy; rest && r == 0;) {
        char *line = text_trim(strsep(&rest, "\n"));
        syntax->line++;
        /* The copy ends at the first NUL. */
        if (has_nul && !rest)
            return syntax_fail(syntax, "the line holds a NUL byte, as text in UTF-16 does; save it as UTF-8");
        r = read_line(syntax, line);
    }
    return r;
}
