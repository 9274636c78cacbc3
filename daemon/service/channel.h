/* Between the server and root: a SOCK_SEQPACKET pair. Each call goes up as one packet, with the client's
 * connection attached. It gets exactly one reply, in any order. Replies come down in a memfd, any number at
 * a time, so that neither their size nor their number can overflow the channel.
 *
 * A closed channel is -EPIPE. A full or an empty one is -EAGAIN. */
#pragma once

#include <sys/types.h>

#include "service/varlink.h"

/* Fixed in size, so that root parses nothing. It does not say who calls: root asks the kernel. */
typedef struct {
    uint64_t id;
    uint64_t method; /* a Method */
    Question question;
} Packet;

int channel_open(int *ret_root_fd, int *ret_server_fd);

int channel_send_call(int channel_fd, const Packet *packet, int connection_fd);

/* The same, but if the channel is full it gives root a moment to empty it. */
int channel_send_call_patiently(int channel_fd, const Packet *packet, int connection_fd);

/* -EBADMSG for a packet of another size or with a member out of range; strings come out terminated. The
 * descriptor is -1 if none came, and nothing is known of it yet. The sender's uid is the kernel's word. */
int channel_receive_call(int channel_fd, Packet *ret, int *ret_connection_fd, uid_t *ret_sender);

/* Appends to a memfd the one reply to all these calls: its JSON. */
int channel_add_reply(int replies_fd, const uint64_t *ids, size_t id_count, const char *text);
int channel_send_replies(int channel_fd, int replies_fd);

/* Takes one memfd, and visits each call that it answers. -EBADMSG if any reply is lost. */
typedef void ReplyVisitor(void *context, uint64_t id, const char *text);
int channel_receive_replies(int channel_fd, ReplyVisitor *visit, void *context);
