/* What can be asked of the keeper, and its errors. */
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include "base/size.h"
#include "kernel/kernel.h"

typedef enum {
    REQUEST_STATUS,
    REQUEST_ASK,
    REQUEST_RESERVE,
    REQUEST_APPLY,
    REQUEST_KINDS
} RequestKind;

/* Fixed in size, so that root parses nothing. Unset members are 0 or "". */
typedef struct {
    uint64_t id;
    uint32_t kind;
    uid_t uid; /* the peer's credentials */
    gid_t gid;
    pid_t pid;
    uint64_t size_bytes, page_bytes;
    NodeSet nodes; /* narrows the nodes of the peer's cpuset, for a caller with a memory policy */
    char cluster[PATH_BYTES];
    char data_directory[PATH_BYTES];
} Request;

/* The `pools` array of GetPools, from counters that the caller has just read. */
json_t *pools_json(const Host *host);

/* Answers an Ask by size from the keeper's last account, with no privileges. NULL if that account is out of
 * date or the request needs more; the keeper then has to look. */
json_t *answer_quickly(const Host *host, const char *runtime_directory, const Request *request);
