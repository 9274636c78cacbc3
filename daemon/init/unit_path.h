/* systemd's search path: which services there are, whether they are enabled, and which files make up each. */
#pragma once

#include "base/file.h"

#define ADMINISTRATORS_UNITS "/etc/systemd/system"

typedef struct {
    char *name;
    Words aliases;
    Words files;     /* the unit's own, then its drop-ins in the order in which they apply */
    bool is_enabled; /* some unit wants, requires or upholds it by a link */
    bool is_masked;  /* then `files` are those that it would have without the mask */
} UnitFiles;

typedef LIST_OF(UnitFiles) UnitList;

/* Every service that has a file. A template counts through those of its instances that have a link or
 * drop-ins, or are in `wanted`. In a child, the administrator's directories are watched. */
UnitList unit_path_list(const Words *wanted);
void unit_list_free(UnitList *list);

/* Like file_read(), for a path in the tree: a link to an absolute path stays inside it. */
int unit_path_read(const char *path, char **ret_text);
