/* The allowance for a lowered pool races a server that starts over after a crash, also on a busy host. So the
 * daemon and its jobs for signs run ahead of other processes. They do little, and no user can ask for more.
 */
#pragma once

#include <sys/resource.h>

/* The unit has no capability for this, and has Nice= instead. */
static inline void priority_raise(void)
{
    if (getpriority(PRIO_PROCESS, 0) == 0)
        setpriority(PRIO_PROCESS, 0, -15);
}

/* For every other child. */
static inline void priority_drop(void)
{
    if (getpriority(PRIO_PROCESS, 0) < 0)
        setpriority(PRIO_PROCESS, 0, 0);
}
