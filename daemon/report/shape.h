/* What the table in fields.c is made of. Only the code that walks that table needs this. */
#pragma once

#include "base/base.h"

/* A member's type in C, which gives its type in JSON. */
typedef enum {
    KIND_NUMBER,          /* uint64_t */
    KIND_COUNT,           /* Count */
    KIND_BOOL,            /* bool */
    KIND_TRUTH,           /* Truth */
    KIND_TEXT,            /* a char array; null for "" */
    KIND_CHOICE,          /* an enum, by its name; null for 0 */
    KIND_REASON,          /* a Reason's cause and remedy as one text */
    KIND_WORDS,           /* Words */
    KIND_NODES,           /* NodesReport */
    KIND_OBJECT,          /* a struct */
    KIND_OBJECT_IF_KNOWN, /* a struct that starts with `bool known` */
    KIND_LIST,            /* a LIST_OF structs */
} Kind;

typedef struct Shape Shape;

typedef struct {
    unsigned views;
    const char *key;
    size_t offset, bytes;
    Kind kind;
    const Shape *shape;       /* of an object, or of a list's items */
    const char *const *names; /* of a choice's values; from 1 on, up to a NULL */
    bool never_null;          /* for a text or a Count */
} Field;

/* A struct. */
struct Shape {
    const char *name;      /* of its Varlink type */
    const char *plan_name; /* where a plan shows other members than a status does; else NULL */
    size_t bytes;
    const Field *fields;
    size_t count;
    const char *comment; /* for the description, or NULL */
};

extern const Shape REPORT_SHAPE, ANSWER_SHAPE;

/* Any LIST_OF. It is copied in and out with memcpy(), since C lets no one type stand for them all. */
typedef LIST_OF(char) AnyList;

static inline AnyList list_at(const void *member)
{
    AnyList list;
    memcpy(&list, member, sizeof list);
    return list;
}
