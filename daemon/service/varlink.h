/* The socket's protocol, Varlink, as both of its ends need it: the calls that take a pass of the keeper,
 * the replies and errors, and the framing of messages. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/numa.h"
#include "base/size.h"

/* The methods that take a pass of the keeper. The socket's server passes calls of these on to the daemon's
 * root process. */
typedef enum {
    METHOD_STATUS,
    METHOD_ASK,
    METHOD_RESERVE,
    METHOD_APPLY,
    METHOD_COUNT
} Method;

/* The parameters of Ask and Reserve. One that was not given is 0 or "". */
typedef struct {
    uint64_t size_bytes, page_bytes;
    NodeSet nodes;
    /* Not 0 if Reserve is to take fewer pages where it cannot have all. It is no bool, since the root process
     * gets this struct as raw bytes from the unprivileged server, and a bool may hold only 0 or 1. */
    uint64_t partial;
    char cluster[PATH_BYTES];
    char data_directory[PATH_BYTES];
} Question;

/* The text of a call, which the caller frees. `question` is NULL for a method that has no parameters. */
char *method_format_call(Method method, const Question *question);

#define SOCKET_NAME "hugekeep.sock" /* in the runtime directory */

/* Makes the reply {"parameters": ...}, and takes the reference to `parameters`. */
json_t *varlink_reply(json_t *parameters);

/* An io.hugekeep error with a `message`: -EPERM is PermissionDenied, -ESRCH NoSuchCluster, -EINVAL
 * InvalidRequest, -EBUSY Busy, anything else Failed. With -EAGAIN, Failed also says `try_again`. */
json_t *varlink_failure(int code, const char *message);

/* The reply as text, which the caller frees; takes the reference. */
char *varlink_text(json_t *reply);

/* The reverse of varlink_failure(). Returns 0 for a reply that is no error. Otherwise it returns the error's
 * code, and puts its message in `error`. Failed gives -EAGAIN if it says `try_again`, and else -EIO. */
int varlink_error_code(const json_t *reply, Error *error);

/* Makes one of Varlink's standard errors, such as InvalidParameter. Each of them has one parameter. */
json_t *varlink_standard_error(const char *name, const char *parameter, const char *value);

#define VARLINK_CALL_BYTES_MAX ((size_t)64 << 10) /* including the NUL that ends it */
#define VARLINK_REPLY_BYTES_MAX ((size_t)4 << 20)

/* The bytes that have been received from a stream, until they make whole messages, each of which ends with
 * a NUL. An empty inbox holds no memory. */
typedef struct {
    char *bytes;
    size_t count;
} Inbox;

/* Reads once from `fd` without waiting, and returns the number of bytes, which is 0 at the end of the
 * stream. It never fills the inbox beyond `bytes_max`, and gives -EMSGSIZE if it is that full already. */
int inbox_receive(Inbox *inbox, int fd, size_t bytes_max);

/* The first message in the inbox, or NULL while the NUL that ends it has not arrived. */
const char *inbox_peek(const Inbox *inbox);
void inbox_pop(Inbox *inbox);
void inbox_free(Inbox *inbox);
