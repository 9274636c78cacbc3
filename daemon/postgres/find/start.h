/* From one service's files to the cluster that it starts, with which binary and which options. */
#pragma once

#include "init/variables.h"

/* A Child's `run`, for a zeroed Start and a ServiceQuery. It begins as root, and goes on as the reader. */
void start_read(void *start, const void *query);

/* After that, with the Child's `error`. */
void start_sanitize(Start *start, int error);
