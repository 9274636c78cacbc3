#include "base/lines.h"

void lines_close(Lines *lines)
{
    if (lines->file)
        fclose(lines->file);
    free(lines->text);
}

char *lines_next(Lines *lines)
{
    if (!lines->file || getline(&lines->text, &lines->capacity, lines->file) <= 0)
        return NULL;
    lines->text[strcspn(lines->text, "\n")] = '\0';
    return lines->text;
}

/* In place. The kernel writes a blank in a path as \040. */
static const char *unescape(char *text)
{
    char *out = text;

    for (const char *in = text; *in; out++) {
        bool is_escape = in[0] == '\\' && strspn(in + 1, "01234567") >= 3;
        *out = is_escape ? (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0')) : *in;
        in += is_escape ? 4 : 1;
    }
    *out = '\0';
    return text;
}

/* A line is "ID PARENT DEVICE ROOT POINT ... - TYPE SOURCE OPTIONS". */
bool lines_next_mount(Lines *mountinfo, Mount *ret)
{
    for (char *line; (line = lines_next(mountinfo));) {
        char *fields[5];
        FOR_EACH(field, fields, ARRAY_SIZE(fields))
            *field = strsep(&line, " ");
        char *separator = line ? strstr(line, " - ") : NULL;
        if (!separator)
            continue;

        char *rest = separator + strlen(" - ");
        *ret = (Mount){ .device = fields[2],
                        .root = unescape(fields[3]),
                        .point = unescape(fields[4]),
                        .options = strrchr(separator, ' ') + 1 };
        ret->type = strsep(&rest, " ");
        return true;
    }
    return false;
}
