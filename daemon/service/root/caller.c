#include "service/root/caller.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

static bool option_is(int fd, int option, int wanted)
{
    int value;
    socklen_t bytes = sizeof value;

    return getsockopt(fd, SOL_SOCKET, option, &value, &bytes) == 0 && value == wanted;
}

/* An accepted connection bears its listener's name. One that was made to somewhere else does not. */
static bool have_same_name(int first_fd, int second_fd)
{
    struct sockaddr_un first = { 0 }, second = { 0 };
    socklen_t first_bytes = sizeof first, second_bytes = sizeof second;

    return getsockname(first_fd, (struct sockaddr *)&first, &first_bytes) == 0 &&
           getsockname(second_fd, (struct sockaddr *)&second, &second_bytes) == 0 &&
           first_bytes == second_bytes && memcmp(&first, &second, sizeof first) == 0;
}

/* Any user can give a socket our name, in a mount namespace of their own, and connect it to a service of
 * root's. But a socket belongs to whoever made or accepted it, and the server can only accept. */
static bool belongs_to(int fd, uid_t uid)
{
    struct stat status;

    return fstat(fd, &status) == 0 && status.st_uid == uid;
}

int caller_identify(int connection_fd, int listen_fd, uid_t server_uid, Caller *ret)
{
    struct ucred peer;
    socklen_t peer_bytes = sizeof peer;

    /* The "peer" of a listener, or of a socket pair, is whoever made it, which may well be root. */
    if (!option_is(connection_fd, SO_DOMAIN, AF_UNIX) || !option_is(connection_fd, SO_TYPE, SOCK_STREAM) ||
        !option_is(connection_fd, SO_ACCEPTCONN, 0) || !have_same_name(connection_fd, listen_fd) ||
        !belongs_to(connection_fd, server_uid))
        return -EPERM;

    /* -1 is the peer of a socket that has none; and to setresuid() it would mean "stay root". */
    if (getsockopt(connection_fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_bytes) < 0 || peer.uid == (uid_t)-1 ||
        peer.gid == (gid_t)-1)
        return -EPERM;
    *ret = (Caller){ peer.uid, peer.gid, peer.pid };
    return 0;
}
