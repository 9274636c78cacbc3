/* Any bytes from a socket give replies that can be written, or requests that the keeper accepts and that
 * come out the same when a client sends them again. */
#include <sys/socket.h>

#include "service/channel.h"
#include "service/server/parts.h"
#include "service/varlink.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

static int stream[2], root_fd, server_fd;

static void require(bool holds)
{
    if (!holds)
        abort();
}

static void check_request(const Call *call)
{
    bool has_question = call->method == METHOD_ASK || call->method == METHOD_RESERVE;
    AUTO_FREE char *message = method_format_call(call->method, has_question ? &call->question : NULL);
    AUTO_CLOSE int fd = -1;
    Packet received;
    Call again;
    uid_t sender;

    require(channel_send_call(server_fd, &(Packet){ 1, call->method, call->question }, stream[1]) == 0);
    require(channel_receive_call(root_fd, &received, &fd, &sender) == 0);
    call_parse(message, &again);
    require(again.kind == CALL_KEEPER && again.method == received.method &&
            memcmp(&again.question, &received.question, sizeof again.question) == 0);
}

static void check_message(const char *message)
{
    Call call;

    call_parse(message, &call);
    json_auto_t *reply = call.reply;
    AUTO_FREE char *text = json_dumps(reply, JSON_COMPACT);
    require((text != NULL) == (call.kind == CALL_ANSWERED || call.kind == CALL_BROKEN));
    if (call.kind == CALL_KEEPER)
        check_request(&call);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    CLEANUP(inbox_free) Inbox inbox = { 0 };
    size_t piece_bytes = 1 + bytes / (1 + bytes % 5) % 4096, framed = 0;

    if (!stream[1])
        require(socketpair(AF_UNIX, SOCK_STREAM, 0, stream) == 0 && channel_open(&root_fd, &server_fd) == 0);
    bytes = MIN(bytes, VARLINK_CALL_BYTES_MAX);
    for (size_t sent = 0; sent < bytes; sent += piece_bytes) {
        ssize_t count = write(stream[0], data + sent, MIN(piece_bytes, bytes - sent));
        require(inbox_receive(&inbox, stream[1], VARLINK_CALL_BYTES_MAX) == count);
        for (const char *message; (message = inbox_peek(&inbox)); inbox_pop(&inbox)) {
            require(memcmp(message, data + framed, strlen(message) + 1) == 0);
            framed += strlen(message) + 1;
            check_message(message);
        }
    }
    require(framed + inbox.count == bytes);
    return 0;
}
