/* The parts of the server. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <systemd/sd-event.h>

#include "service/varlink.h"

/* The interfaces, in Varlink's own language. */

bool description_exists(const char *interface);

/* The caller frees it. NULL for an interface that is not served. */
char *description_make(const char *interface);

/* Reads a Varlink call: which method it is, and whether its parameters are right. */

#define CALL_DEPTH_MAX 8

typedef enum {
    CALL_ANSWERED, /* by `reply`: an error, or a method that needs no state */
    CALL_BROKEN,   /* no Varlink call: `reply` says why, and the connection ends */
    CALL_POOLS,
    CALL_KEEPER /* `method` and `question` say for what */
} CallKind;

typedef struct {
    CallKind kind;
    bool oneway;
    json_t *reply; /* the caller's to release */
    Method method;
    Question question;
} Call;

void call_parse(const char *message, Call *ret);

/* The socket's clients: who is let in, whose turn it is, and who is dropped. */

typedef struct {
    unsigned connections;
    unsigned user_connections;
    uint64_t patience_usec; /* for a client to send its next call, or to take a reply */
} ConnectionLimits;

typedef struct Connections Connections;

typedef struct User {
    LIST_ENTRY(User) link;
    uid_t uid;
    unsigned connection_count;
    uint64_t spent_usec; /* of the server's time, in this round */
} User;

/* Has one call in hand at a time: the next is not looked at until this one's reply has been sent. */
typedef struct Connection {
    TAILQ_ENTRY(Connection) link;
    Connections *all;
    User *user;
    struct ucred peer;
    int fd;
    sd_event_source *source;
    uint64_t deadline_usec;
    Inbox inbox;
    char *unsent;
    size_t unsent_bytes;
    bool oneway;
    bool ending;         /* close once the reply is out */
    uint64_t awaited_id; /* of the call that root has, or 0 */
} Connection;

struct Connections {
    ConnectionLimits limits;
    /* Calls connection_reply() or sets `awaited_id`. */
    void (*on_message)(void *context, Connection *connection, const char *message);
    void *context;

    TAILQ_HEAD(, Connection) list; /* the longest idle first */
    unsigned count;
    LIST_HEAD(, User) users;
    uint64_t accepting_usec; /* the listener takes turns like a user */
    sd_event_source *listener, *timer;
    bool worth_trimming;
};

/* The first three members are set by the caller, and the rest is zero. */
int connections_start(Connections *all, sd_event *event, int listen_fd);
void connections_free(Connections *all);

/* The one that waits for this reply; NULL if its client has left. */
Connection *connections_find(Connections *all, uint64_t awaited_id);

/* Ends the call in hand. The connection stays valid until the event loop runs again. */
void connection_reply(Connection *connection, const char *text);
void connection_reply_json(Connection *connection, json_t *reply); /* takes the reference */

/* The system calls that are left to the server, so that whoever takes it over can do little with it. */

/* From here on this process can read files, accept on `listen_fd`, and talk over the descriptors that it
 * has. Any other call fails with ENOSYS, and so may libc's accept4(), sendmsg() and recvmsg(): make those
 * through syscall(). */
int confine_server(int listen_fd, int channel_fd);
