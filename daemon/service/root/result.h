/* What a job leaves for the daemon, in a memfd: a JobResult, and then the replies to its calls. Not a pipe,
 * whose end a child that is stuck on a mount could keep open. */
#pragma once

#include "base/base.h"

typedef struct {
    bool succeeded;
    bool repaired, pending, has_allowance; /* see Report */
    uint64_t return_usec;                  /* likewise */
    bool has_server_on_pool;               /* told by the daemon's own work only */
    bool shares_reply; /* one reply is for all calls; otherwise each has its own, in order */
    char summary[256]; /* for the status line, or "" */
} JobResult;

/* In place of a reply: the call is to run again, alone. */
#define REPLY_RETRY_ALONE ""

/* The job's side: the result first. */
int result_write(int fd, const JobResult *result);
int result_add_reply(int fd, const char *text);

/* The daemon's side. The replies are mapped, so that a long status leaves nothing in its heap. */
typedef struct {
    JobResult result;
    char *bytes;
    size_t count, offset;
} ResultFile;

int result_open(int fd, ResultFile *ret);

/* NULL after the last. */
const char *result_next_reply(ResultFile *file);
void result_close(ResultFile *file);
