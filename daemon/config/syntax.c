#include "config/syntax.h"

#include <ctype.h>
#include <ini.h>
#include <stdarg.h>

#include "base/text.h"

#define BLANKS " \t"

/* inih cuts long lines and section names, joins indented lines, and tells of no empty section, and only
 * Debian's build can be told otherwise. So it gets the head of each setting, and the rest stays here. */
typedef struct {
    Syntax *syntax;
    char *rest;
    char *setting; /* the line that inih has been given and has not handed back yet */
    int result;
} Reader;

int syntax_fail(const Syntax *syntax, const char *format, ...)
{
    Error cause;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause.text, sizeof cause.text, format, arguments);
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
        else if (quote ? *at == quote : is_quote(*at))
            quote = quote ? '\0' : *at;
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

static int read_heading(Syntax *syntax, char *line)
{
    char *end = strchr(line, ']');

    while (end && !only_comment(end + 1))
        end = strchr(end + 1, ']');
    if (!end)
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

static char *next_line(char *buffer, int buffer_bytes, void *stream)
{
    Reader *reader = stream;

    while (reader->result == 0 && !reader->setting && reader->rest) {
        char *line = text_trim(strsep(&reader->rest, "\n"));
        reader->syntax->line++;
        if (*line == '[') {
            reader->result = read_heading(reader->syntax, line);
        } else if (!only_comment(line)) {
            /* Blanks that align the = must not push it out of inih's sight. */
            size_t key = strcspn(line, BLANKS "=:");
            const char *after = line + key + strspn(line + key, BLANKS);
            text_print(buffer, (size_t)MIN(buffer_bytes, 128), "%.*s %s", (int)key, line, after);
            reader->setting = line;
            return buffer;
        }
    }
    return NULL;
}

static int on_pair(void *user, const char *section, const char *key, const char *cut_value)
{
    Reader *reader = user;
    char *separator = reader->setting ? strpbrk(reader->setting, "=:") : NULL;

    (void)section;
    if (!separator || !key || !*key || !cut_value)
        return 0;
    reader->setting = NULL;
    reader->result = reader->syntax->on_setting(reader->syntax->context, key, separator + 1);
    return reader->result == 0;
}

static bool looks_like_utf16(const char *text, size_t bytes)
{
    return (bytes >= 2 && (memcmp(text, "\xFF\xFE", 2) == 0 || memcmp(text, "\xFE\xFF", 2) == 0)) ||
           (bytes >= 4 && !text[0] != !text[1] && !text[0] == !text[2] && !text[1] == !text[3]);
}

int syntax_read(Syntax *syntax, const char *text, size_t bytes)
{
    syntax->line = 1;
    if (looks_like_utf16(text, bytes))
        return syntax_fail(syntax, "the file is in UTF-16; save it as UTF-8");

    AUTO_FREE char *copy = plain_copy(text, bytes);
    if (memchr(text, '\0', bytes)) {
        for (const char *at = copy; *at; at++)
            syntax->line += *at == '\n';
        return syntax_fail(syntax, "the line holds a NUL byte; save the file as plain UTF-8 text");
    }

    Reader reader = { .syntax = syntax, .rest = copy };
    syntax->line = 0;
    if (ini_parse_stream(next_line, &reader, on_pair, &reader) < 0)
        return error_set(syntax->error, -ENOMEM, "%s: %s", syntax->path, strerror(ENOMEM));
    if (reader.setting)
        return syntax_fail(syntax,
                           "\"%.80s\" is not a setting; write KEY = VALUE on one line, or # before a comment",
                           reader.setting);
    return reader.result;
}
