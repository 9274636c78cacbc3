/* Between the server and the keeper: a SOCK_SEQPACKET pair. A Request goes up as one packet. Each gets
 * exactly one reply, in any order: its id, and a memfd that holds the Varlink reply's JSON without the NUL.
 * Several replies may share one memfd, so it is read with pread(). */
#pragma once

#include "keeper/request.h"

/* None of these blocks: -EAGAIN. A closed channel is -EPIPE. */
int channel_send_request(int channel_fd, const Request *request);

/* -EBADMSG for a packet of another size or with a member out of range; strings come out terminated. */
int channel_receive_request(int channel_fd, Request *ret);

int channel_send_reply(int channel_fd, uint64_t id, int reply_fd);

/* The descriptor is -1 if the receiver had no room for it. */
int channel_receive_reply(int channel_fd, uint64_t *ret_id, int *ret_reply_fd);
