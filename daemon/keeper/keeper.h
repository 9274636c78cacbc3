/* The one path to the kernel: collect, lock, plan, execute, save, report. It decides nothing itself. */
#pragma once

#include <signal.h>

#include "keeper/notice.h"
#include "keeper/store.h"
#include "kernel/kernel.h"
#include "plan/intent.h"
#include "plan/source.h"
#include "report/report.h"

/* All that it touches. The tests replace the first three. */
typedef struct {
    Kernel *kernel;
    Store *store;
    Source **sources;                  /* ended by NULL */
    Notify *notify;                    /* or NULL */
    const volatile sig_atomic_t *stop; /* ends growth early; or NULL */
} Keeper;

/* Returns 0 with a report, or a negative errno: -EINVAL for a config or flags that cannot be right,
 * -ETIMEDOUT if another writer keeps the lock, -ESTALE if a config that was read later than the intent's has
 * been applied. A shortfall or a refused write is in the report.
 *
 * Each request gets an Answer, whose own `code` may be -ESRCH for an unknown cluster, -EPERM, -EINVAL,
 * -EBUSY, or, only among several requests, -EAGAIN: its cluster is slow, so ask again for it alone. If every
 * request is refused, nothing is written.
 *
 * The clusters are looked at before the lock is taken, so any number of these may run side by side. */
int keeper_run(const Keeper *keeper, Intent intent, Report *ret, Error *error);
