/* What the keeper tells while it works, for a log or a terminal. */
#pragma once

#include <stdint.h>

typedef enum {
    NOTICE_PROGRESS,  /* a pool is growing, and has `pages` of its `target` */
    NOTICE_STEP,      /* a growth fell short, and this is what one remedy, such as compaction, gained */
    NOTICE_WRITE,     /* one write to the kernel, and who asked; the journal omits these */
    NOTICE_EVENT,     /* what a pass has changed, with all of its `writes`; it belongs in the system's log */
    NOTICE_FELL_BACK, /* a server has started outside the pool; it belongs in the system's log */
    NOTICE_RESULT,    /* a consumer's verdict or a warning; the Report has these too */
} NoticeKind;

typedef struct {
    NoticeKind kind;
    int level; /* as in syslog() */
    const char *text;
    const char *cluster; /* or NULL */
    uint64_t page_bytes, pages, target;
    const char *writes; /* the texts of the NOTICE_WRITEs that it sums up, one a line; or NULL */
} Notice;

typedef void Notify(const Notice *notice);
