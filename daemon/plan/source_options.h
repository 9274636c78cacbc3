/* What a command or the daemon can tell the sources, beyond the config. */
#pragma once

#include "base/text.h"

/* The flags of `plan`. Unset is NULL or 0. */
typedef struct {
    const char *cluster; /* of this host, which is imagined to restart with `settings` */
    const char *data_directory, *conf, *binary;
    Words settings; /* NAME=VALUE, over all else */
    unsigned version;
    /* A shared_buffers in the cluster's section of hugekeep.conf is a minimum. If this is set, it also raises
     * a lower value in `settings`, as it will after the real restart. */
    bool keeps_least;
    bool estimate; /* run no binary */
} WhatIf;

/* Whether the flags describe one cluster, in place of discovery. */
static inline bool what_if_names_cluster(const WhatIf *what_if)
{
    return what_if->data_directory || what_if->conf || what_if->binary ||
           (what_if->settings.count && !what_if->cluster);
}

typedef struct {
    WhatIf what_if;
    const int *watch_fd; /* an inotify instance to add every place where a change would show to; or NULL */
    const char *runtime_directory;
} SourceOptions;
