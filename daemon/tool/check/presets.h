/* A preset is a line in another tool's config that writes a pool or a knob that hugekeep keeps, at boot or
 * whenever that tool is run again: `vm.nr_hugepages = 100` in /etc/sysctl.d, for example. */
#pragma once

#include "base/file.h"
#include "plan/host.h"

typedef enum {
    PRESET_COMMAND_LINE,
    PRESET_SYSCTL,
    PRESET_TUNED,
    PRESET_TMPFILES,
    PRESET_SYSFS
} PresetSource;

#define PRESET_POOL KNOB_COUNT

typedef struct {
    PresetSource source;
    Knob knob;           /* or PRESET_POOL */
    uint64_t page_bytes; /* a pool's; 0 for the default size */
    char key[128];       /* as it is spelled there */
    char value[64];
    char target[128]; /* the kernel's file */
    char section[64]; /* in a tuned profile; also for a kernel argument that one adds */
    char file[PATH_BYTES];
    unsigned line;
} Preset;

typedef LIST_OF(Preset) Presets;

/* Of each source, those that it does not override itself. What cannot be read is left out. */
void presets_find(Presets *ret);
void presets_free(Presets *presets);
