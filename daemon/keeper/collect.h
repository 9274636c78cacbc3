/* Gathers the planner's inputs from the kernel and the sources, so that they agree with each other. */
#pragma once

#include "kernel/kernel.h"
#include "plan/source.h"

/* Fills in what the kernel knows of the caller: its cgroup's limits and its cpuset. */
void collect_caller(Kernel *kernel, const Host *host, Request *request);

/* `sources` ends with NULL. `ret` needs consumers_free() whatever the result. */
int collect_consumers(Source **sources, const Host *host, const State *state, const Intent *intent,
                      Consumers *ret, Error *error);

/* Reads the host again and, if pages were mapped or freed since `host` was read, what the consumers use. */
int collect_again(Kernel *kernel, Source **sources, const State *state, const Intent *intent, Host *host,
                  Consumers *consumers, Error *error);
