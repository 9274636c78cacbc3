#include "keeper/account_copy.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/file.h"

#define NAME "hugekeep-account"

int account_copy_create(void)
{
    return memfd_create(NAME, MFD_CLOEXEC);
}

static bool is_the_copy(const char *link)
{
    char target[64] = "";

    return readlink(link, target, sizeof target - 1) > 0 && text_equal(target, "/memfd:" NAME " (deleted)");
}

int account_copy_open(pid_t daemon)
{
    CLEANUP(words_free) Words links = { 0 };

    tree_glob(&links, PATH("/proc/%d/fd/*", daemon));
    FOR_EACH_IN(link, links) {
        AUTO_CLOSE int fd = is_the_copy(*link) ? open(*link, O_RDWR | O_CLOEXEC) : -1;
        /* Once more, since the daemon may have exited and left its pid to another process. */
        if (fd >= 0 && is_the_copy(PATH("/proc/self/fd/%d", fd)))
            return TAKE(fd, -1);
    }
    return -1;
}

json_t *account_copy_load(int fd)
{
    /* By its path, since the daemon's jobs share the descriptor's offset. */
    return json_load_file(PATH("/proc/self/fd/%d", fd), 0, NULL);
}

void account_copy_save(int fd, const json_t *account)
{
    json_dump_file(account, PATH("/proc/self/fd/%d", fd), JSON_COMPACT);
}
