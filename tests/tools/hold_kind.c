/* A neighbour that holds pages of 2MB in one of the kernel's ways. Once it has them it says so, and with a
 * child that shares them waits to be killed. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>

#include "base/size.h"
#include "base/text.h"

static void *attach_segment(size_t bytes, int *ret_id)
{
    *ret_id = shmget(IPC_PRIVATE, bytes, SHM_HUGETLB | 0600);
    return shmat(*ret_id, NULL, 0);
}

static void *map(const char *way, size_t bytes, int *ret_id)
{
    const int rights = PROT_READ | PROT_WRITE, anonymous = MAP_ANONYMOUS | MAP_HUGETLB;

    if (way[0] == '/')
        return mmap(NULL, bytes, rights, MAP_SHARED, open(way, O_RDWR | O_CREAT | O_CLOEXEC, 0600), 0);
    if (text_equal(way, "sysv"))
        return attach_segment(bytes, ret_id);
    if (text_equal(way, "memfd"))
        return mmap(NULL, bytes, rights, MAP_SHARED, memfd_create("held", MFD_HUGETLB), 0);
    if (text_equal(way, "private"))
        return mmap(NULL, bytes, rights, MAP_PRIVATE | anonymous, -1, 0);
    return mmap(NULL, bytes, rights,
                MAP_SHARED | anonymous | (text_equal(way, "noreserve") ? MAP_NORESERVE : 0), -1, 0);
}

int main(int argc, char **argv)
{
    uint64_t pages = 0, touched = 0;
    int id = -1;

    if (argc < 4 || number_parse(argv[2], &pages) < 0 || number_parse(argv[3], &touched) < 0) {
        fputs("usage: hold_kind shared|private|noreserve|memfd|sysv|/FILE PAGES TOUCHED [NAME]\n", stderr);
        return 2;
    }
    char *mapping = map(argv[1], MiB(2 * pages), &id);
    if (mapping == MAP_FAILED) {
        perror(argv[1]);
        return 1;
    }
    for (uint64_t page = 0; page < touched; page++)
        mapping[MiB(2 * page)] = 1;
    if (argv[4])
        prctl(PR_SET_NAME, argv[4]);
    if (fork() == 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    else
        dprintf(STDOUT_FILENO, "%d %d\n", getpid(), id);
    pause();
    return 0;
}
