/* Reads part of a file into the page cache as a database's scattered reads do: in single small pages. What
 * is read ahead comes in large pieces, which the kernel finds much easier to turn into huge pages. */
#include <fcntl.h>

#include "base/size.h"

int main(int argc, char **argv)
{
    static char buffer[1 << 18];
    uint64_t from_mb = 0, count_mb = 0;

    if (argc != 4 || number_parse(argv[2], &from_mb) < 0 || number_parse(argv[3], &count_mb) < 0) {
        fputs("usage: read_cold FILE FROM_MB COUNT_MB\n", stderr);
        return 2;
    }
    int fd = open(argv[1], O_RDONLY);
    bool works = fd >= 0 && posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM) == 0;

    for (uint64_t at = MiB(from_mb); works && at < MiB(from_mb + count_mb); at += sizeof buffer)
        works = pread(fd, buffer, sizeof buffer, (off_t)at) > 0;
    if (!works)
        perror(argv[1]);
    return !works;
}
