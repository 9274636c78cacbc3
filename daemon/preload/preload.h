/* libhugekeep.so, which is preloaded into postgres. guard.c replaces mmap() and shmget(): a request for huge
 * pages first has the daemon make room (reserve.c), and gets pages that can all be used (pool.c) or a
 * refusal, after which fallback.c gives it the next best. tune.c and code.c are the optional speed-ups.
 *
 * As it runs inside postgres, it never aborts, keeps no descriptor, and takes from base/ only what does not
 * allocate with must() or need a glibc after 2.28, as stat() does. A server's seccomp filter may kill it for
 * a system call, so each is listed in tests/data/library-calls.txt. */
#pragma once

#include <sys/mman.h>

#include "base/file.h"
#include "base/size.h"

#define THP_DIRECTORY "/sys/kernel/mm/transparent_hugepage"

typedef enum {
    TOUCH_AUTO,
    TOUCH_ALWAYS,
    TOUCH_NEVER
} Touch;

/* A request for huge pages. */
typedef struct {
    uint64_t pages, page_bytes;
    uint64_t deadline_usec; /* for all that the daemon is asked about it; 0 not to ask */
    Touch touch;
    bool needs_touch;
    Message daemon_problem;
} Segment;

/* code.c */

/* Says why, if it cannot. */
void put_code_on_huge_pages(void);

/* fallback.c */

bool is_fallback_of(const Segment *refused, size_t bytes, int protection, int flags);

/* As mmap(): shared memory on as many pool pages as it may take, and the rest on transparent huge pages. */
void *map_fallback(const Segment *refused, size_t bytes);

/* process.c */

bool process_is_server(void);

/* pg_ctl and initdb run the binary in modes that are over too soon to gain anything. */
bool process_is_short_run(void);

/* One line on stderr. */
void say(const char *format, ...) PRINTF(1, 2);

/* In a small file of the kernel's, what follows `prefix` and blanks on the first line that starts with it; ""
 * if there is none. Unlike base/lines.h it calls no malloc(), so it may run inside one. */
Message line_after(const char *path, const char *prefix);
uint64_t number_after(const char *path, const char *prefix);

/* The size of a transparent huge page; 0 if the kernel has none. */
uint64_t thp_bytes(void);

/* The system call behind mmap(). Finding libc's own takes dlsym(), which older ones keep in libdl. */
void *kernel_mmap(void *address, size_t bytes, int protection, int flags, int fd, int64_t offset);

/* pool.c */

/* The pages that are free, reserved by no mapping, and on nodes that this process may use. */
uint64_t pool_free_pages(uint64_t page_bytes);

/* Whether a cpuset or a memory policy keeps this process from a node's pages. */
bool nodes_are_confined(void);

/* HUGEKEEP_TOUCH, with a line if it is not valid. */
Touch touch_setting(void);
bool touch_is_wanted(Touch setting, bool may_be_limited);

/* Faults in a new mapping, with no signal. Returns how many pages the kernel gave before it refused one. */
uint64_t touch_pages(char *mapping, uint64_t pages, uint64_t page_bytes);

/* reserve.c */

const char *runtime_directory(void);

/* When a wait that begins now must end, by HUGEKEEP_TIMEOUT; 0 if the daemon is not to be asked. */
uint64_t reserve_deadline(void);

/* Has the daemon make room. `ret_problem` is why it did not; "" if it did, or if there is no daemon. */
int reserve_pages(const Segment *segment, Message *ret_problem);

/* The pages that a server may map without taking anyone's grant. */
typedef struct {
    uint64_t unclaimed;
    uint64_t own; /* its cluster's grant */
} Offer;

/* Only asks, so the pool does not grow. */
int ask_for_offer(const Segment *segment, Offer *ret);
