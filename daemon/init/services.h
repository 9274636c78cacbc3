/* Picks the services that may start a server from the hundreds that a host has. */
#pragma once

#include "init/service.h"

#define SERVICES_MAX 128

typedef struct {
    size_t count; /* may be more than there is room for */
    Service items[SERVICES_MAX];
} ServiceListing;

/* A Child's `run`, for a zeroed ServiceListing and the Words of unit_path_list(). It stays root, since a
 * drop-in may hold a secret, and be closed to anyone else. */
void services_list(void *listing, const void *wanted);
