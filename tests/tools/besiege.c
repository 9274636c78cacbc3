/* Keeps COUNT connections to a socket open until killed: a third idle, a third slow, a third sending garbage.
 * Prints a line once all have been made. */
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/size.h"
#include "base/text.h"

#define COUNT_MAX 2000
#define ROUNDS_MAX 1200

int main(int argc, char **argv)
{
    static const char *const payloads[] = { "", " ", "\xff{{{\"garbage" };
    static int fds[COUNT_MAX];
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    uint64_t count = 0;

    if (argc != 3 || !SET(address.sun_path, argv[1]) || number_parse(argv[2], &count) < 0 ||
        count > COUNT_MAX) {
        fputs("usage: besiege SOCKET COUNT\n", stderr);
        return 2;
    }
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ COUNT_MAX + 16, COUNT_MAX + 16 });

    for (int round = 0; round < ROUNDS_MAX; round++) {
        for (size_t i = 0; i < count; i++) {
            const char *payload = payloads[i % 3];
            if (round &&
                send(fds[i], payload, strlen(payload) + (i % 3 == 2), MSG_NOSIGNAL | MSG_DONTWAIT) >= 0)
                continue;
            if (round)
                close(fds[i]);
            fds[i] = socket(AF_UNIX, SOCK_STREAM, 0);
            if (connect(fds[i], (struct sockaddr *)&address, sizeof address) < 0) {
                perror("connect");
                return 1;
            }
        }
        if (round == 1 && (puts("besieging") < 0 || fflush(stdout) != 0))
            return 1;
        usleep(100000);
    }
    return 0;
}
