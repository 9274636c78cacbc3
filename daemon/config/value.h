/* The kinds of value that a key can have. */
#pragma once

#include "config/syntax.h"

typedef struct {
    /* Stores `text` in the member, in place of what it held. Returns NULL, or the cause and the remedy as
     * they follow the quoted text in a message. "" is the member's zero. */
    const char *(*parse)(char *text, void *member);
    ValueStyle style;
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
