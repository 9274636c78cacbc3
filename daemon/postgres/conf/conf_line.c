#include "postgres/conf/conf_line.h"

#include <ctype.h>
#include <regex.h>

#include "base/text.h"

#define DIGITS "0123456789"

static bool is_letter(char c)
{
    return isalpha((unsigned char)c) || c == '_' || (c & 0x80);
}

static const char *skip_blanks(const char *at)
{
    return at + strspn(at, " \t\r");
}

/* Each *_end() returns the end of the longest such token that starts at `at`: `at` itself if none does. */
static const char *word_end(const char *at, const char *punctuation)
{
    if (is_letter(*at))
        while (is_letter(*at) || isdigit((unsigned char)*at) || (*at && strchr(punctuation, *at)))
            at++;
    return at;
}

static const char *bare_end(const char *at)
{
    return word_end(at, "-._:/");
}

static const char *name_end(const char *at)
{
    const char *end = word_end(at, "");
    return end > at && *end == '.' && is_letter(end[1]) ? word_end(end + 1, "") : end;
}

/* An integer may carry a unit. A fraction may not, and needs no digit at all. */
static const char *number_end(const char *at)
{
    const char *digits = at + (*at == '-' || *at == '+');
    const char *end = digits + strspn(digits, DIGITS);

    if (*end == '.') {
        end += 1 + strspn(end + 1, DIGITS);
        if (*end != 'e' && *end != 'E')
            return end;
        const char *exponent = end + 1 + (end[1] == '-' || end[1] == '+');
        return isdigit((unsigned char)*exponent) ? exponent + strspn(exponent, DIGITS) : end;
    }
    if (end == digits)
        return at;
    if (text_after(digits, "0x"))
        end = digits + 2 + strspn(digits + 2, DIGITS "abcdefABCDEF");
    while (isalpha((unsigned char)*end))
        end++;
    return end;
}

/* `*at` follows a backslash, and moves past the escape. */
static char unescape(const char **at)
{
    static const char letters[] = "bfnrt", controls[] = "\b\f\n\r\t";
    const char *letter = strchr(letters, **at);
    unsigned byte = 0, digits = 0;

    for (; digits < 3 && **at >= '0' && **at <= '7'; digits++)
        byte = byte * 8 + (*(*at)++ - '0');
    if (digits)
        return (char)byte;
    (*at)++;
    return letter ? controls[letter - letters] : (*at)[-1];
}

static const char *quoted_end(const char *start, char *value)
{
    const char *at = start + 1;

    while (*at != '\'' || at[1] == '\'') {
        char c = *at++;
        if (!c || (c == '\\' && !*at))
            return start;
        at += c == '\'';
        *value++ = c == '\\' ? unescape(&at) : c;
    }
    *value = '\0';
    return at + 1;
}

static const char *value_end(const char *at, char *value)
{
    if (*at == '\'')
        return quoted_end(at, value);

    const char *end = is_letter(*at) ? bare_end(at) : number_end(at);
    /* What looks like "extension.name" is a name, even here. */
    if (end == name_end(at) && end != word_end(at, ""))
        return at;
    *(char *)mempcpy(value, at, end - at) = '\0';
    return end;
}

static int refuse(const char *at, const char *remedy, Error *error)
{
    if (!*at)
        return error_set(error, -EINVAL, "syntax error at a NUL byte; save the file as plain text");
    return error_set(error, -EINVAL, "syntax error near \"%.*s\"; %s", (int)MIN(strcspn(at, "\r"), 40), at,
                     remedy);
}

int conf_line_parse(const char *line, size_t length, char **ret_name, char **ret_value, Error *error)
{
    const char *name = skip_blanks(line), *after_name = name_end(name), *line_end = line + length;

    if (name == line_end || *name == '#')
        return 0;
    if (text_after(name, "\xef\xbb\xbf"))
        return error_set(error, -EINVAL, "PostgreSQL takes no byte order mark; save the file without one");
    if (after_name == name || after_name != bare_end(name))
        return refuse(name, "write name = value", error);

    const char *at = skip_blanks(after_name);
    at = skip_blanks(at + (*at == '='));
    if (at == line_end || *at == '#')
        return error_set(error, -EINVAL, "%.*s has no value; give it one, or remove the line",
                         (int)MIN(after_name - name, 64), name);

    AUTO_FREE char *value = must(malloc(length + 1));
    const char *after_value = value_end(at, value), *rest = skip_blanks(after_value);
    if (after_value == at || (rest != line_end && *rest != '#'))
        return refuse(*rest ? at : rest, "write one value, in single quotes", error);
    *ret_name = must(strndup(name, after_name - name));
    *ret_value = TAKE(value, NULL);
    return 1;
}

bool conf_line_suits_debian(const char *line)
{
    static const char GOOD_LINE[] = "^\\s*(include(_dir|_if_exists)?\\s*=?\\s*'[^']+'|"
                                    "[[:alnum:]_.-]+\\s*(=|\\s)\\s*"
                                    "('([^']|''|\\\\')*'|-?[[:alnum:]][[:alnum:]._:/+-]*))?\\s*(#.*)?$";
    static regex_t good_line;
    static bool is_compiled;

    if (!is_compiled)
        is_compiled = regcomp(&good_line, GOOD_LINE, REG_EXTENDED | REG_ICASE | REG_NOSUB) == 0;
    return !is_compiled || regexec(&good_line, line, 0, NULL, 0) == 0;
}
