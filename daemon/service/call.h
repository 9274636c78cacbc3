/* Varlink calls: the methods, and their parameters in both directions. */
#pragma once

#include "keeper/request.h"

#define CALL_DEPTH_MAX 8

typedef enum {
    CALL_ANSWERED, /* by `reply`: an error, or a method that needs no state */
    CALL_BROKEN,   /* no Varlink call: `reply` says why, and the connection ends */
    CALL_POOLS,
    CALL_KEEPER /* `request` lacks only its id and the credentials */
} CallKind;

typedef struct {
    CallKind kind;
    bool oneway;
    json_t *reply; /* the caller's to release */
    Request request;
} Call;

void call_parse(const char *message, Call *ret);

/* The message that call_parse() turns into this request. */
char *call_format(const Request *request);
