/* Prints whether the kernel lets this user set up an io_uring: yes or no. */
#include <linux/io_uring.h>
#include <sys/syscall.h>

#include "base/base.h"

int main(void)
{
    struct io_uring_params parameters = { 0 };
    bool works = syscall(SYS_io_uring_setup, 1L, &parameters) >= 0;

    if (!works && errno != ENOSYS && errno != EPERM && errno != EACCES) {
        perror("io_uring_setup");
        return 1;
    }
    puts(works ? "yes" : "no");
    return 0;
}
