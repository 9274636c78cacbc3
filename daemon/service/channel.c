#include "service/channel.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "base/clock.h"
#include "base/file.h"

#define SEND_WAIT_USEC MSEC(250)

/* In a memfd of replies, each reply is this header, then the ids of the calls that it answers, then its
 * text. */
typedef struct {
    uint64_t id_count, text_bytes;
} ReplyHeader;

static int failure(void)
{
    if (errno == ECONNRESET || errno == ENOTCONN)
        return -EPIPE;
    return errno == EINTR ? -EAGAIN : -errno;
}

int channel_open(int *ret_root_fd, int *ret_server_fd)
{
    const struct timeval wait = { .tv_usec = SEND_WAIT_USEC };
    const int on = 1;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    AUTO_CLOSE int root_fd = ends[0], server_fd = ends[1];
    if (setsockopt(root_fd, SOL_SOCKET, SO_PASSCRED, &on, sizeof on) < 0 ||
        setsockopt(server_fd, SOL_SOCKET, SO_SNDTIMEO, &wait, sizeof wait) < 0)
        return -errno;
    *ret_root_fd = TAKE(root_fd, -1);
    *ret_server_fd = TAKE(server_fd, -1);
    return 0;
}

static int send_with_descriptor(int channel_fd, const void *bytes, size_t count, int fd, int flags)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control = { .bytes = { 0 } };
    struct iovec part = { (void *)bytes, count };
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control
    };

    control.header.cmsg_len = CMSG_LEN(sizeof fd);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    /* The system call is made directly. On some architectures libc's sendmsg() goes through socketcall(),
     * which the seccomp filter of the socket's server refuses for this call. */
    return syscall(SYS_sendmsg, channel_fd, &message, flags | MSG_NOSIGNAL) < 0 ? failure() : 0;
}

/* Keeps the first descriptor that came with a message, and closes any others, so that the sender cannot
 * fill this process with them. */
static void take_descriptors(const struct cmsghdr *header, int *kept_fd)
{
    for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= header->cmsg_len; at += sizeof(int)) {
        int fd;
        memcpy(&fd, CMSG_DATA(header) + at, sizeof fd);
        if (*kept_fd < 0)
            *kept_fd = fd;
        else
            close(fd);
    }
}

/* Receives one message of exactly `count` bytes, and the descriptor that came with it. The caller closes
 * `ret_fd` whatever the result. The system call is made directly, since libc's recvmsg() may go through
 * socketcall(), which the seccomp filter of the socket's server refuses for this call. */
static int receive_with_descriptor(int channel_fd, void *bytes, size_t count, int *ret_fd, uid_t *ret_sender)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(sizeof(int))];
    } control;
    struct iovec part = { bytes, count };
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control
    };
    struct ucred sender = { .uid = (uid_t)-1 };

    *ret_fd = -1;
    ssize_t got = syscall(SYS_recvmsg, channel_fd, &message, MSG_DONTWAIT | MSG_TRUNC | MSG_CMSG_CLOEXEC);
    if (got < 0)
        return failure();
    for (struct cmsghdr *header = CMSG_FIRSTHDR(&message); header; header = CMSG_NXTHDR(&message, header))
        if (header->cmsg_type == SCM_RIGHTS)
            take_descriptors(header, ret_fd);
        else if (header->cmsg_type == SCM_CREDENTIALS)
            memcpy(&sender, CMSG_DATA(header), sizeof sender);
    if (ret_sender)
        *ret_sender = sender.uid;
    if (got == 0)
        return -EPIPE;
    return (size_t)got == count ? 0 : -EBADMSG;
}

int channel_send_call(int channel_fd, const Packet *packet, int connection_fd)
{
    return send_with_descriptor(channel_fd, packet, sizeof *packet, connection_fd, MSG_DONTWAIT);
}

int channel_send_call_patiently(int channel_fd, const Packet *packet, int connection_fd)
{
    return send_with_descriptor(channel_fd, packet, sizeof *packet, connection_fd, 0);
}

static bool is_in_range(const Packet *packet)
{
    const Question *question = &packet->question;
    bool is_asked = packet->method == METHOD_ASK || packet->method == METHOD_RESERVE;

    if (is_asked && !question->size_bytes && !*question->cluster && !*question->data_directory)
        return false;
    if (*question->data_directory && (*question->data_directory != '/' || *question->cluster))
        return false;
    return packet->method < METHOD_COUNT && question->size_bytes <= SIZE_BYTES_MAX &&
           question->page_bytes <= SIZE_BYTES_MAX;
}

int channel_receive_call(int channel_fd, Packet *ret, int *ret_connection_fd, uid_t *ret_sender)
{
    AUTO_CLOSE int fd = -1;

    int r = receive_with_descriptor(channel_fd, ret, sizeof *ret, &fd, ret_sender);
    if (r < 0)
        return r;
    ret->question.cluster[PATH_BYTES - 1] = '\0';
    ret->question.data_directory[PATH_BYTES - 1] = '\0';
    if (!is_in_range(ret))
        return -EBADMSG;
    *ret_connection_fd = TAKE(fd, -1);
    return 0;
}

int channel_add_reply(int replies_fd, const uint64_t *ids, size_t id_count, const char *text)
{
    ReplyHeader header = { id_count, strlen(text) };

    int r = write_all(replies_fd, &header, sizeof header);
    if (r == 0)
        r = write_all(replies_fd, ids, id_count * sizeof *ids);
    return r < 0 ? r : write_all(replies_fd, text, header.text_bytes);
}

int channel_send_replies(int channel_fd, int replies_fd)
{
    return send_with_descriptor(channel_fd, "", 1, replies_fd, MSG_DONTWAIT);
}

static bool read_at(int fd, off_t *offset, void *bytes, size_t count)
{
    ssize_t got = pread(fd, bytes, count, *offset);

    *offset += (off_t)count;
    return got == (ssize_t)count;
}

static int visit_reply(int fd, off_t *offset, ReplyVisitor *visit, void *context)
{
    ReplyHeader header;

    if (!read_at(fd, offset, &header, sizeof header))
        return -EBADMSG;
    AUTO_FREE uint64_t *ids = must(calloc(header.id_count + 1, sizeof *ids));
    AUTO_FREE char *text = must(calloc(header.text_bytes + 1, 1));
    if (!read_at(fd, offset, ids, header.id_count * sizeof *ids) ||
        !read_at(fd, offset, text, header.text_bytes))
        return -EBADMSG;
    FOR_EACH(id, ids, header.id_count)
        visit(context, *id, text);
    return 0;
}

int channel_receive_replies(int channel_fd, ReplyVisitor *visit, void *context)
{
    AUTO_CLOSE int fd = -1;
    struct stat status;
    char byte;

    int r = receive_with_descriptor(channel_fd, &byte, 1, &fd, NULL);
    if (r < 0)
        return r;
    if (fstat(fd, &status) < 0)
        return -EBADMSG;
    for (off_t offset = 0; r == 0 && offset < status.st_size;)
        r = visit_reply(fd, &offset, visit, context);
    return r;
}
