/* The next start's segment: from the cluster's own binary, or failing that by estimate. */
#pragma once

#include "postgres/size/inputs.h"

/* A Child's `run`, for a zeroed Size and a SizeQuery. */
void size_as_owner(void *size, const void *query);

/* After that, with the Child's `error`. */
void size_sanitize(Size *size, const SizeQuery *query, int error);

/* A Child's `run`, for the Location of a cluster whose data is away: only has the daemon told of changes. */
void watch_as_owner(void *nothing, const void *location);
