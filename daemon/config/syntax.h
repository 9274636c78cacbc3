/* INI text as people save it, turned into section headings and settings. inih parses each line; this adds
 * what only Debian's build of it, or none, can do: long lines and names, quotes, and # after a value. */
#pragma once

#include "base/error.h"

typedef struct {
    const char *path;
    unsigned line; /* the one being read */
    Error *error;
    /* Each returns 0 or syntax_fail(), and may change the text. `name` is "" if the heading has none. */
    int (*on_section)(void *context, const char *word, char *name);
    int (*on_setting)(void *context, const char *key, char *raw_value);
    void *context;
} Syntax;

int syntax_read(Syntax *syntax, const char *text, size_t bytes);

/* Sets the error to "file:line: ..." and returns -EINVAL. */
int syntax_fail(const Syntax *syntax, const char *format, ...) PRINTF(2, 3);

typedef enum {
    VALUE_WORD,   /* never holds # or ;, so a comment needs no blank before it */
    VALUE_TEXT,   /* a comment starts after a blank */
    VALUE_COMMAND /* the same, but not inside the shell's quotes */
} ValueStyle;

/* Removes, in place, the comment and the quotes around the whole value. NULL for an open quote. */
char *syntax_value(char *raw_value, ValueStyle style);
