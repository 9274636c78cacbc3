/* Stands in for postgres, under that name: asks for pages of 2MB, tells how many came touched, and uses all.
 * Fails if the call left a trace. Before it ends it runs a shell command, for which it is $PPID. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "base/size.h"

#define SHM_KEY 0x686b7470

static long free_pages(void)
{
    FILE *file = fopen("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages", "re");
    char text[32] = "";

    if (file) {
        (void)!fgets(text, sizeof text, file);
        fclose(file);
    }
    return strtol(text, NULL, 10);
}

static int lowest_free_descriptor(void)
{
    AUTO_CLOSE int fd = dup(STDOUT_FILENO);
    return fd;
}

/* As huge_pages = try does it: the second request is not rounded up. */
static char *map_or_fall_back(size_t bytes, int flags)
{
    int error = errno;
    char *mapping = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);

    if (mapping != MAP_FAILED)
        return mapping;
    errno = error;
    return mmap(NULL, bytes - 5000, PROT_READ | PROT_WRITE, flags & ~MAP_HUGETLB, -1, 0);
}

static char *map(const char *call, size_t bytes)
{
    int flags = MAP_SHARED | MAP_ANONYMOUS | MAP_HUGETLB;

    if (strcmp(call, "mmap") == 0)
        return mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (strcmp(call, "mmap64") == 0)
        return mmap64(NULL, bytes, PROT_READ | PROT_WRITE, flags | 21 << MAP_HUGE_SHIFT, -1, 0);
    if (strcmp(call, "try") == 0)
        return map_or_fall_back(bytes, flags);
    if (strcmp(call, "private") == 0)
        return mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags ^ MAP_SHARED ^ MAP_PRIVATE, -1, 0);
    if (strcmp(call, "small") == 0)
        return mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags & ~MAP_HUGETLB, -1, 0);

    int id = shmget(SHM_KEY, bytes, IPC_CREAT | SHM_HUGETLB | 0600);
    if (id < 0)
        return MAP_FAILED;
    char *mapping = shmat(id, NULL, 0);
    shmctl(id, IPC_RMID, NULL);
    return mapping;
}

static int complain(const char *trace)
{
    puts(trace);
    return 3;
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs("usage: map_pages mmap|mmap64|shmget|try|private|small PAGES [COMMAND]\n", stderr);
        return 2;
    }
    size_t bytes = MiB(strtoul(argv[2], NULL, 10) * 2);
    long free_before = free_pages();
    int descriptor = lowest_free_descriptor();
    sigset_t blocked;

    signal(SIGPIPE, SIG_DFL);
    errno = EDOM;
    char *mapping = map(argv[1], bytes);
    int error = errno;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    if (sigismember(&blocked, SIGPIPE))
        return complain("SIGPIPE is left blocked");
    if (lowest_free_descriptor() != descriptor)
        return complain("a descriptor is left open");
    if (mapping == MAP_FAILED) {
        puts(free_pages() < free_before ? "pages are left in use" : strerror(error));
        return 1;
    }
    if (error != EDOM)
        return complain("errno has changed");

    printf("%ld touched\n", free_before - free_pages());
    fflush(stdout);
    for (size_t at = 0; at < bytes; at += MiB(2))
        if ((*(uint64_t *)(mapping + at))++)
            return complain("a page is not zero");
    return argv[3] && system(argv[3]) != 0;
}
