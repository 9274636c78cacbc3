/* Every write to the kernel passes through here, so that each is logged with who asked for it. */
#pragma once

#include <signal.h>

#include "base/text.h"
#include "keeper/notice.h"
#include "kernel/kernel.h"
#include "plan/intent.h"

typedef struct {
    Kernel kernel; /* `inner`, with its writes logged */
    Kernel *inner;
    char who[256];
    Notify *notify;                    /* or NULL */
    const volatile sig_atomic_t *stop; /* or NULL */
    uint64_t deadline_usec;            /* for growth */
    Words errors;                      /* writes that the kernel refused */
} Writer;

Writer writer_make(Kernel *kernel, const Intent *intent, Notify *notify, const volatile sig_atomic_t *stop);
void writer_free(Writer *writer);

void writer_notify(const Writer *writer, const Notice *notice);

/* Adds to `errors`, once for each path and cause. */
void writer_refused(Writer *writer, const char *path, int r);
