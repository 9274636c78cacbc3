/* The channel between the socket's server and the daemon's root process ("root" below), which is a
 * SOCK_SEQPACKET pair. Each call goes to root as one packet, with the client's connection attached. It gets
 * exactly one reply, in any order. Replies go to the server in a memfd, any number at a time, so that neither
 * their size nor their number can overflow the channel. A job writes its replies in the same framing, so root
 * passes them on unread.
 *
 * Every function gives -EPIPE for a closed channel, and -EAGAIN for a full or an empty one. */
#pragma once

#include <sys/types.h>

#include "service/varlink.h"

/* One client's call, as the socket's server passes it to the root process. Its size is fixed, so that the
 * root process parses nothing. It does not say who calls: the root process does not take the server's word
 * for that, and asks the kernel about the connection that comes with the packet. */
typedef struct {
    uint64_t id;
    uint64_t method; /* a Method */
    Question question;
} Packet;

int channel_open(int *ret_root_fd, int *ret_server_fd);

int channel_send_call(int channel_fd, const Packet *packet, int connection_fd);

/* The same as channel_send_call(), but if the channel is full it waits a moment for root to empty it. */
int channel_send_call_patiently(int channel_fd, const Packet *packet, int connection_fd);

/* -EBADMSG for a packet of another size, or with a member out of range. Its strings come out terminated.
 * The descriptor is the one that came with the packet, unchecked, or -1. `ret_sender` is the sending
 * process's uid, as the kernel tells it. */
int channel_receive_call(int channel_fd, Packet *ret, int *ret_connection_fd, uid_t *ret_sender);

/* Appends one reply to a memfd of replies. `text` is its JSON, and it answers all the calls with these
 * ids. */
int channel_add_reply(int replies_fd, const uint64_t *ids, size_t id_count, const char *text);
int channel_send_replies(int channel_fd, int replies_fd);

/* Receives one memfd of replies, and calls `visit` for each call that is answered in it. -EBADMSG if the
 * memfd did not arrive or is cut short, so that some reply is lost. */
typedef void ReplyVisitor(void *context, uint64_t id, const char *text);
int channel_receive_replies(int channel_fd, ReplyVisitor *visit, void *context);
