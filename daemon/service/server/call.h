/* Reads a Varlink call: which method it is, and whether its parameters are right. */
#pragma once

#include <jansson.h>

#include "service/method.h"

#define CALL_DEPTH_MAX 8

typedef enum {
    CALL_ANSWERED, /* by `reply`: an error, or a method that needs no state */
    CALL_BROKEN,   /* no Varlink call: `reply` says why, and the connection ends */
    CALL_POOLS,
    CALL_KEEPER /* `method` and `question` say for what */
} CallKind;

typedef struct {
    CallKind kind;
    bool oneway;
    json_t *reply; /* the caller's to release */
    Method method;
    Question question;
} Call;

void call_parse(const char *message, Call *ret);
