/* A neighbour: maps and touches huge pages of the default size, says so, and waits to be killed. */
#include <sys/mman.h>

#include "kernel/kernel.h"

int main(int argc, char **argv)
{
    uint64_t pages = 0;
    Host host;

    if (argc != 2 || number_parse(argv[1], &pages) < 0 || kernel_read_host(kernel_real(), &host, NULL) < 0 ||
        host_find_pool(&host, 0) < 0) {
        fputs("usage: hold_pages PAGES\n", stderr);
        return 2;
    }
    if (mmap(NULL, pages * host.pools[host_find_pool(&host, 0)].page_bytes, PROT_READ | PROT_WRITE,
             MAP_SHARED | MAP_ANONYMOUS | MAP_HUGETLB | MAP_POPULATE, -1, 0) == MAP_FAILED) {
        perror("mmap");
        return 1;
    }
    puts("held");
    fflush(stdout);
    pause();
    return 0;
}
