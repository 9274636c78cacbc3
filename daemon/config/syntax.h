/* How the text of a config is taken apart (syntax.c), and the kinds of value that a key can have (value.c).
 */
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

typedef struct {
    /* Stores `text` in the member, in place of what it held. Returns NULL, or the cause and the remedy as
     * they follow the quoted text in a message. "" is the member's zero. */
    const char *(*parse)(char *text, void *member);
    ValueStyle style;
    bool may_be_empty; /* "" is a value of its own, and does not bring the default back */
} ValueType;

extern const ValueType TYPE_AMOUNT;      /* Amount */
extern const ValueType TYPE_BOOLEAN;     /* bool */
extern const ValueType TYPE_DROP_CACHES; /* DropCaches */
extern const ValueType TYPE_GROUP;       /* char * */
extern const ValueType TYPE_INTEGER;     /* int */
extern const ValueType TYPE_NODES;       /* NodeSet */
extern const ValueType TYPE_ON_DEMAND;   /* OnDemand */
extern const ValueType TYPE_OPTIONS;     /* Words */
extern const ValueType TYPE_PAGE_SIZE;   /* uint64_t */
extern const ValueType TYPE_PATH;        /* char * */
extern const ValueType TYPE_SIZE;        /* uint64_t */
extern const ValueType TYPE_THP;         /* char * */
extern const ValueType TYPE_THP_SHMEM;   /* bool */
extern const ValueType TYPE_USER;        /* char * */
extern const ValueType TYPE_USERS;       /* Words */
extern const ValueType TYPE_WAIT;        /* uint64_t, in microseconds */

/* Drops doubled and trailing slashes, in place. */
void value_tidy_path(char *path);
