/* libhugekeep.so runs inside postgres. So it never aborts, keeps no state and no descriptor, and takes from
 * base/ only what does not allocate with must() or need a glibc after 2.28, as stat() does. */
#pragma once

#include <sys/mman.h>

#include "base/file.h"
#include "base/size.h"

/* process.c */

bool process_is_server(void);

/* One line on stderr. */
void say(const char *format, ...) PRINTF(1, 2);

/* In a small file of the kernel's, what follows `prefix` and blanks on the first line that starts with it;
 * "" if there is none. */
Path line_after(const char *path, const char *prefix);
uint64_t number_after(const char *path, const char *prefix);

/* The system call behind mmap(). Finding libc's own takes dlsym(), which older ones keep in libdl. */
void *kernel_mmap(void *address, size_t bytes, int protection, int flags, int fd, int64_t offset);

/* pool.c */

/* Whether that many are free, promised to no one, and on nodes that this process may use. */
bool pool_has_pages(uint64_t pages, uint64_t page_bytes);

/* reserve.c */

/* Has the daemon make room. `ret_problem` is why it did not; "" if it did, or if there is no daemon. */
int reserve_pages(uint64_t bytes, uint64_t page_bytes, Path *ret_problem);

/* touch.c */

/* Whether a cpuset or a memory policy keeps this process from a node's pages. */
bool nodes_are_confined(void);

/* Faults in a new mapping, with no signal. Returns how many pages the kernel gave before it refused one. */
uint64_t touch_pages(char *mapping, uint64_t pages, uint64_t page_bytes);
