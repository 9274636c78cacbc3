/* What the keeper tells while it works, for a log or a terminal. */
#pragma once

#include <stdint.h>

typedef enum {
    NOTICE_PROGRESS,  /* a pool is growing: `pages` of `target` */
    NOTICE_STEP,      /* what one step against a short growth gained */
    NOTICE_WRITE,     /* one write to the kernel, and who asked for it; this belongs in the system's log */
    NOTICE_FELL_BACK, /* a start was seen that is not on the pool; so does this */
    NOTICE_RESULT,    /* a change, a consumer's verdict or a warning; the Report has these too */
} NoticeKind;

typedef struct {
    NoticeKind kind;
    int level; /* syslog's */
    const char *text;
    const char *cluster; /* or NULL */
    uint64_t page_bytes, pages, target;
} Notice;

typedef void Notify(const Notice *notice);
