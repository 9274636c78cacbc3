/* Prints the microseconds that a call takes on one connection: to the daemon, or to a child that echoes. */
#include <sys/socket.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/size.h"

static char buffer[65536];

static int connect_to_echo(void)
{
    int pair[2];
    pid_t child = socketpair(AF_UNIX, SOCK_STREAM, 0, pair) < 0 ? -1 : fork();

    if (child < 0)
        return -1;
    close(pair[child == 0 ? 0 : 1]);
    if (child > 0)
        return pair[0];
    for (ssize_t got; (got = read(pair[1], buffer, sizeof buffer)) > 0;)
        write_all(pair[1], buffer, (size_t)got);
    _exit(0);
}

static int connect_to_path(const char *path)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);

    SET(address.sun_path, path);
    return fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0 ? -1 : fd;
}

static bool call(int fd, const char *message)
{
    size_t length = 0;

    if (write_all(fd, message, strlen(message) + 1) < 0)
        return false;
    while (!length || buffer[length - 1]) {
        ssize_t got = read(fd, buffer + length, sizeof buffer - length);
        if (got <= 0)
            return false;
        length += (size_t)got;
    }
    return !text_after(buffer, "{\"error\"");
}

int main(int argc, char **argv)
{
    uint64_t calls = 0;

    if (argc != 4 || number_parse(argv[2], &calls) < 0 || !calls) {
        fputs("usage: round_trip SOCKET|echo CALLS MESSAGE\n", stderr);
        return 2;
    }
    int fd = text_equal(argv[1], "echo") ? connect_to_echo() : connect_to_path(argv[1]);
    bool works = fd >= 0 && call(fd, argv[3]);
    uint64_t start_usec = now_usec();

    for (uint64_t i = 0; works && i < calls; i++)
        works = call(fd, argv[3]);
    if (!works) {
        fprintf(stderr, "round_trip: %s: %.200s\n", argv[1], buffer[0] ? buffer : strerror(errno));
        return 1;
    }
    printf("%.3f\n", (double)(now_usec() - start_usec) / (double)calls);
    return 0;
}
