/* A service of the init system that may start a server, and what it starts. */
#pragma once

#include "init/unit_syntax.h"
#include "postgres/find/location.h"

typedef enum {
    SERVICE_UNIT,    /* its ExecStart= runs the server */
    SERVICE_SCRIPT,  /* a unit that is named postgresql*, and runs something else: only its PGDATA is known */
    SERVICE_SUSE,    /* SUSE's script, with or without a unit */
    SERVICE_ALPINE,  /* Alpine's init script */
    SERVICE_PATRONI, /* which may start any cluster */
} ServiceKind;

/* What root has listed. The lists are quoted as for words_split(). */
typedef struct {
    ServiceKind kind;
    char name[UNIT_NAME_BYTES]; /* without a unit, the file of its settings */
    char aliases[2 * UNIT_NAME_BYTES];
    char files[2 * PATH_BYTES]; /* of the unit; "" if there is none */
    bool is_enabled, is_masked;
    Owner user; /* User=; root if there is none, or no such user */
} Service;

/* What its files say. That is its user's word. Unknown is "". */
typedef struct {
    bool is_no_server; /* on a closer look */
    bool asks;
    char data_directory[PATH_BYTES], conf[PATH_BYTES], binary[PATH_BYTES];
    Launch launch;
    Reason problem; /* with one, `data_directory` is a guess, and there is no more than that */
} Start;

typedef struct {
    Service service;
    Start start;
} Starter;

static inline bool service_has_unit(const Service *service)
{
    return service->files[0];
}
