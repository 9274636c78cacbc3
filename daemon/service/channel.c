#include "service/channel.h"

#include <sys/socket.h>

typedef union {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
} OneDescriptor;

static int failure(void)
{
    return errno == ECONNRESET || errno == ENOTCONN ? -EPIPE : -errno;
}

static int check_received(ssize_t got, size_t expected)
{
    return got < 0 ? failure() : got == 0 ? -EPIPE : (size_t)got != expected ? -EBADMSG : 0;
}

int channel_send_request(int channel_fd, const Request *request)
{
    return send(channel_fd, request, sizeof *request, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? failure() : 0;
}

int channel_receive_request(int channel_fd, Request *ret)
{
    int r = check_received(recv(channel_fd, ret, sizeof *ret, MSG_DONTWAIT | MSG_TRUNC), sizeof *ret);
    if (r < 0)
        return r;

    ret->cluster[sizeof ret->cluster - 1] = '\0';
    ret->data_directory[sizeof ret->data_directory - 1] = '\0';
    /* To setresuid() and setresgid(), -1 means "stay root". */
    if (ret->kind >= REQUEST_KINDS || ret->uid == (uid_t)-1 || ret->gid == (gid_t)-1 || ret->pid < 0 ||
        ret->size_bytes > SIZE_BYTES_MAX || ret->page_bytes > SIZE_BYTES_MAX ||
        (*ret->data_directory && *ret->data_directory != '/'))
        return -EBADMSG;
    return 0;
}

int channel_send_reply(int channel_fd, uint64_t id, int reply_fd)
{
    OneDescriptor control = { .bytes = { 0 } };
    struct iovec part = { &id, sizeof id };
    struct msghdr packet = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control
    };

    control.header.cmsg_len = CMSG_LEN(sizeof reply_fd);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), &reply_fd, sizeof reply_fd);
    return sendmsg(channel_fd, &packet, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? failure() : 0;
}

int channel_receive_reply(int channel_fd, uint64_t *ret_id, int *ret_reply_fd)
{
    OneDescriptor control = { .bytes = { 0 } };
    struct iovec part = { ret_id, sizeof *ret_id };
    struct msghdr packet = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = CMSG_LEN(sizeof(int))
    };
    AUTO_CLOSE int fd = -1;

    ssize_t got = recvmsg(channel_fd, &packet, MSG_DONTWAIT | MSG_TRUNC | MSG_CMSG_CLOEXEC);
    if (control.header.cmsg_type == SCM_RIGHTS && control.header.cmsg_len == CMSG_LEN(sizeof fd))
        memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);
    int r = check_received(got, sizeof *ret_id);
    if (r == 0)
        *ret_reply_fd = TAKE(fd, -1);
    return r;
}
