/* Varlink. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/numa.h"
#include "base/size.h"

/* The methods that take the keeper's work, and so go from a client through the server to root. */

typedef enum {
    METHOD_STATUS,
    METHOD_ASK,
    METHOD_RESERVE,
    METHOD_APPLY,
    METHOD_COUNT
} Method;

/* The parameters of Ask and Reserve. Unset is 0 or "". */
typedef struct {
    uint64_t size_bytes, page_bytes;
    NodeSet nodes;
    uint64_t partial; /* a truth, in a type of which every value is valid */
    char cluster[PATH_BYTES];
    char data_directory[PATH_BYTES];
} Question;

/* The Varlink call, which the caller frees. `question` is NULL for a method that has no parameters. */
char *method_format_call(Method method, const Question *question);

/* Varlink replies, and the framing of messages. */

#define SOCKET_NAME "hugekeep.sock" /* in the runtime directory */

/* {"parameters": ...}; takes the reference. */
json_t *varlink_reply(json_t *parameters);

/* An io.hugekeep error with a `message`: -EPERM is PermissionDenied, -ESRCH NoSuchCluster, -EINVAL
 * InvalidRequest, -EBUSY Busy, anything else Failed. With -EAGAIN, Failed also says `try_again`. */
json_t *varlink_failure(int code, const char *message);

/* The reply as text, which the caller frees; takes the reference. */
char *varlink_text(json_t *reply);

/* The reverse of varlink_failure(): 0 for a reply that is no error, else the code (-EIO for Failed) and its
 * message. */
int varlink_error_code(const json_t *reply, Error *error);

/* An error of org.varlink.service, with its one parameter. */
json_t *varlink_standard_error(const char *name, const char *parameter, const char *value);

#define VARLINK_CALL_BYTES_MAX ((size_t)64 << 10) /* with its NUL */
#define VARLINK_REPLY_BYTES_MAX ((size_t)4 << 20)

/* Received bytes, until they make whole messages. An empty one holds no memory. */
typedef struct {
    char *bytes;
    size_t count;
} Inbox;

/* One read that never blocks, and never fills the inbox beyond `bytes_max`: -EMSGSIZE if it is full.
 * Returns the number of bytes, which is 0 at the end of the stream. */
int inbox_receive(Inbox *inbox, int fd, size_t bytes_max);

/* The first message, or NULL while its NUL is missing. */
const char *inbox_peek(const Inbox *inbox);
void inbox_pop(Inbox *inbox);
void inbox_free(Inbox *inbox);
