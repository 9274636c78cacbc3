/* The parts of the socket's server. */
#pragma once

#include <sys/queue.h>
#include <sys/socket.h>

#include "service/varlink.h"

/* call.c: reads a Varlink call, and checks its parameters. */

#define CALL_DEPTH_MAX 8

typedef enum {
    CALL_ANSWERED, /* `reply` is its answer: an error, or the result of a method that needs no state */
    CALL_BROKEN,   /* it is no Varlink call; `reply` says why, and the connection is to end */
    CALL_POOLS,    /* GetPools */
    CALL_KEEPER    /* it takes a pass of the keeper; `method` and `question` say for what */
} CallKind;

typedef struct {
    CallKind kind;
    bool oneway;
    json_t *reply; /* the caller of call_parse() releases it */
    Method method;
    Question question;
} Call;

void call_parse(const char *message, Call *ret);

/* connections.c: the socket's clients. It decides who is let in, whose turn it is, and who is dropped. */

typedef struct Connection Connection;

typedef struct User {
    LIST_ENTRY(User) link;
    uid_t uid;
    unsigned connection_count;
    Connection *next_served; /* the one of this user's connections that has its turn in this round, or NULL */
} User;

/* A client's connection. It has one call in hand at a time: the client's next call is not looked at until the
 * reply to the present one has been sent. */
struct Connection {
    TAILQ_ENTRY(Connection) link;
    User *user;
    struct ucred peer;
    int fd;
    uint64_t idle_since_usec; /* when it was accepted, or last got a reply */
    Inbox inbox;
    char *unsent; /* the part of a reply that the socket has not taken yet, or NULL */
    size_t unsent_bytes;
    bool oneway;         /* the call in hand wants no reply */
    bool ending;         /* it is to be closed once its reply is out */
    uint64_t awaited_id; /* of the call in hand, while the root process works on it; else 0 */
};

/* The caller sets the members down to `context`, and leaves the others zero. */
typedef struct {
    unsigned count_max, user_count_max; /* of connections */
    uint64_t patience_usec;             /* how long a client may take to send a call, or to take a reply */
    int listen_fd;
    /* Gets each call. It either calls connection_reply(), or sets the connection's `awaited_id`. */
    void (*on_message)(void *context, Connection *connection, const char *message);
    void *context;

    TAILQ_HEAD(, Connection) list; /* the one whose last turn is longest ago comes first */
    unsigned count;
    LIST_HEAD(, User) users;
    uint64_t accept_again_usec; /* after accept() has failed, no client is accepted until then */
    bool worth_trimming;        /* the heap has grown; trim it when the last client leaves */
} Connections;

int connections_start(Connections *all);
void connections_free(Connections *all);

/* Waits until a client or `channel_fd` needs attention, and serves the clients for one round. Returns 1 if
 * `channel_fd` is readable, else 0 or a negative errno. */
int connections_serve(Connections *all, int channel_fd);

/* The connection that waits for the root process's reply with this id; NULL if its client has left. */
Connection *connections_find(Connections *all, uint64_t awaited_id);

/* Ends the call in hand with this reply. The second function takes the reference to `reply`. */
void connection_reply(Connection *connection, const char *text);
void connection_reply_json(Connection *connection, json_t *reply);

/* confine.c: limits the server's system calls, so that whoever takes it over can do little with it. */

/* From here on this process can read files, accept on `listen_fd`, and talk over the descriptors that it has.
 * Any other system call fails with ENOSYS. So may libc's accept4(), sendmsg() and recvmsg(), which on some
 * architectures go through socketcall(); make those three through syscall(). */
int confine_server(int listen_fd, int channel_fd);
