#include <ctype.h>

#include "init/syntax.h"

#define BLANKS " \t"
#define LINE_ENDS "\r\n"

size_t variable_length(const char *text)
{
    size_t length = 0;

    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return isdigit((unsigned char)text[0]) ? 0 : length;
}

bool is_assignment(const char *word)
{
    size_t length = variable_length(word);
    return length && word[length] == '=';
}

/* A name that stands alone in the list has been unset. */
const char *environment_get(const Words *environment, const char *name)
{
    for (size_t i = environment->count; i-- > 0;) {
        const char *item = environment->items[i], *rest = text_after(item, name);
        if (rest && rest == item + variable_length(item))
            return *rest ? rest + 1 : NULL;
    }
    return NULL;
}

void environment_unset(Words *environment, const char *variable)
{
    size_t length = variable_length(variable);
    AUTO_FREE char *name = must(strndup(variable, length));
    const char *value = environment_get(environment, name);

    if (value && (!variable[length] || text_equal(variable + length + 1, value)))
        words_add(environment, name);
}

/* From the opening quote to just after the closing one, which may be lines away. */
static const char *read_quoted(const char *in, char **out)
{
    char quote = *in++;

    for (; *in && *in != quote; in++) {
        bool is_escape = quote == '"' && *in == '\\' && in[1] && strchr("\"\\`$\n", in[1]);
        in += is_escape;
        if (!is_escape || *in != '\n')
            *(*out)++ = *in;
    }
    return *in ? in + 1 : in;
}

/* Quotes count only at the start, and neither a blank nor a # ends the value. Returns the line's end. */
static const char *read_value(const char *in, char *out)
{
    for (in += strspn(in, BLANKS); *in == '"' || *in == '\''; in += strspn(in, BLANKS))
        in = read_quoted(in, &out);

    char *end = out;
    for (; *in && !strchr(LINE_ENDS, *in); in++) {
        bool is_escape = *in == '\\';
        if (is_escape && !*++in)
            break;
        if (!strchr(LINE_ENDS, *in))
            *out++ = *in;
        if (is_escape || !strchr(BLANKS, *in))
            end = out;
    }
    *end = '\0';
    return in;
}

void environment_read(Words *environment, const char *text)
{
    AUTO_FREE char *value = must(malloc(strlen(text) + 1));

    while (*(text += strspn(text, BLANKS LINE_ENDS))) {
        const char *name = text, *equals = name + strcspn(name, "=" LINE_ENDS);
        size_t length = variable_length(name);

        if (strchr("#;", *name) || *equals != '=') {
            text += strcspn(text, LINE_ENDS);
            continue;
        }
        text = read_value(equals + 1, value);
        if (length && name + length + strspn(name + length, BLANKS) == equals)
            words_add_format(environment, "%.*s=%s", (int)length, name, value);
    }
}
