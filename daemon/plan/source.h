/* A source is the code that finds one kind of consumer: the PostgreSQL clusters, or the [reserve] sections.
 * It also says what it could not look at. The keeper knows it only through these functions. */
#pragma once

#include "plan/intent.h"
#include "plan/state.h"

typedef struct Source Source;
struct Source {
    /* Appends to `consumers`, and fills in the matches of the requests that are its to judge. The state says
     * what was found before, and which sizes need not be asked for again. -EINVAL for a config or flags that
     * cannot be right. */
    int (*collect)(Source *source, const Host *host, const State *state, const Intent *intent,
                   Consumers *consumers, Error *error);

    /* These may be NULL. */

    /* Looks again at the `usage` and `cgroups` of the consumers that it has appended. */
    void (*observe)(Source *source, const Host *host, Consumers *consumers);
    /* Whether that process is alive, and a server of this source's kind. */
    bool (*is_server)(Source *source, pid_t pid);
    /* Frees what it holds, but not the source itself. */
    void (*finish)(Source *source);
};
