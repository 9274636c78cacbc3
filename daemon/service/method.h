/* The methods that take the keeper's work, and so go from a client through the server to root. */
#pragma once

#include "base/size.h"

typedef enum {
    METHOD_STATUS,
    METHOD_ASK,
    METHOD_RESERVE,
    METHOD_APPLY,
    METHOD_COUNT
} Method;

/* The parameters of Ask and Reserve. Unset is 0 or "". */
typedef struct {
    uint64_t size_bytes, page_bytes;
    NodeSet nodes;
    uint64_t partial; /* a truth, in a type of which every value is valid */
    char cluster[PATH_BYTES];
    char data_directory[PATH_BYTES];
} Question;

/* The Varlink call, which the caller frees. `question` is NULL for a method that has no parameters. */
char *method_format_call(Method method, const Question *question);
