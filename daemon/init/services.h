/* Picks the services that may start a server from the hundreds that a host has. */
#pragma once

#include "base/user.h"
#include "init/unit_syntax.h"

#define SERVICES_MAX 128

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

static inline bool service_has_unit(const Service *service)
{
    return service->files[0];
}

typedef struct {
    size_t count; /* may be more than there is room for */
    Service items[SERVICES_MAX];
} ServiceListing;

/* A Child's `run`, for a zeroed ServiceListing and the Words of unit_path_list(). It stays root, since a
 * drop-in may hold a secret, and be closed to anyone else. */
void services_list(void *listing, const void *wanted);
