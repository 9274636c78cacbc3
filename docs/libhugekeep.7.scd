libhugekeep(7)

# NAME

libhugekeep - guard a PostgreSQL server's huge pages from inside it

# SYNOPSIS

*hugekeep exec* [*--tune*] [*--huge-text*] *--* _program_ [_argument_...]

LD_PRELOAD=/usr/lib/hugekeep/libhugekeep.so

# DESCRIPTION

The library replaces mmap, mmap64 and shmget. It acts only in a server's own
program, which it knows by name (also Nix's .postgres-wrapped). It takes these
steps for each request for huge pages, also after a backend's crash.

. If a cgroup's limit leaves too little, the request fails cleanly.
. It asks the daemon to set exactly that size aside. With no daemon it goes on.
. It makes the request.
. Where a limit may be hidden, it touches every page to prove it.

A memory limit counts where the kernel charges huge pages to it, and only if the
whole segment is larger than that limit.

A limit is hidden inside a cgroup namespace. The library also touches where
the server may not use all NUMA nodes. If the kernel refuses one page, it
gives them all back, and the request fails cleanly.

Touching decides which NUMA node each page is on. The library spreads them
over the allowed nodes, unless the server has a memory policy of its own.
Under a seccomp filter they fill the postmaster's node first. To spread them
there, set NUMAPolicy=interleave and NUMAMask=all in the unit.

# LOADING IT

*hugekeep exec* adds the library to the end of LD_PRELOAD and becomes the
program, so it can be a container's process 1. If it does not find the
library, it warns and runs the program without. sudo and su drop LD_PRELOAD,
so put them before it.

Debian's pg_ctlcluster clears the environment. docs/one-host.md tells how to
load the library there and in a unit, and docs/containers.md in a container.

# THE FALLBACK

When its request fails, a server with huge_pages = try asks for small pages.
The library answers with one segment that starts on the pool and goes on
with transparent huge pages (THP). One line in the server's log says what it
got.

The pool never grows for a fallback. The server takes the pages that are set
aside for it, and never a neighbour's. It takes other free pages only where all
together cover nine tenths of the segment. It keeps within its cgroup's limit
and its NUMA nodes, and takes none if a hidden limit on reservations refuses
them.

huge_pages = on still gets all of its pages or fails. off is left alone, and
so are initdb and single-user mode.

PostgreSQL's huge_pages_status says off after a fallback; *hugekeep status*
tells what the server has.

When no daemon answers, it uses the pool only if it can see that hugekeep has
set nothing aside. A container cannot see that without the host's /run/hugekeep.
On a host that does not run hugekeep, mount any empty directory there.

Where THP is off for shared memory (see *thp_shmem*), the rest of the segment is
on small pages. THP can be swapped out, and takes 5 to 10MB more than small
pages while the buffers are not all in use.

# CODE ON HUGE PAGES

With *--huge-text*, the library moves the server's own code onto THP, but not
its extensions and libraries. That needs neither the pool nor the daemon. If it
fails, one line says why, and the server goes on.

The code is then a copy, which takes 6 to 8MB for each server. perf shows
addresses in place of names for a copy, and uprobes do not fire in it. gdb
works. Up to 2MB of read-only data on each side of the code becomes
executable. MemoryDenyWriteExecute= and SELinux's ban on execmem forbid a
copy. It does not work on ARM with base pages of 64K.

Under vm.overcommit_memory = 2 each backend would be charged for the copy, so
the library makes none. Nor does it where that setting is hidden, as by
ProcSubset=pid. After you change the setting to 2, restart the server.

To keep the symbols, link PostgreSQL so that its code fills whole huge pages:

```
./configure LDFLAGS_EX='-Wl,-z,separate-code,-z,max-page-size=2097152,-z,common-page-size=2097152'
```

The library then makes no copy, given Linux 6.1 and a file system that caches
huge pages, such as a tmpfs with huge=always.

# CHEAPER BACKENDS

*--tune* puts the code on huge pages, and takes three more steps. A step is
left out where the system lacks what it needs.

- It fills a backend's first 768kB of heap in one call. That needs Linux
  5.14 and glibc's malloc.
- It turns off OpenSSL's cleanup at exit.
- It ends a backend without the destructors of the libraries that the server
  is linked with. That needs glibc.

PostgreSQL's exit callbacks, atexit() handlers, and the destructors of
extensions and their libraries still run.

An idle connection takes 170 to 280kB more, and a background process about 700kB
more. A library that is preloaded after this one loses its destructors in
backends. Leave the option off to look for leaks.

# SYSTEM CALLS

The library runs under SystemCallFilter=@system-service, also with
~@resources and ~@privileged. For a filter of your own, these are all the
calls that it can make on x86-64 and arm64 (mmap2 is for 32 bits):

```
access brk clock_gettime close connect exit_group faccessat fstat
futex get_mempolicy getrandom getresuid lseek madvise mmap mmap2
mprotect mremap msync munmap newfstatat open openat poll ppoll prctl
pread64 read readlink readlinkat recvfrom rt_sigprocmask
rt_sigtimedwait sendto set_mempolicy shmat shmctl shmdt shmget socket
write
```

It calls set_mempolicy only in a process that has no seccomp filter.

# ENVIRONMENT

*HUGEKEEP_TOUCH*
	*always* or *never* overrides when the pages are touched. The default is
	*auto*.

*HUGEKEEP_TIMEOUT*
	Wait this many seconds for the pool to grow. The default is 30, and 0 does
	not ask. A daemon that gives no sign of life gets 5 s at most, and 0.8 s if
	the pages are there already.

*HUGEKEEP_RUNTIME_DIR*
	Look for the daemon's socket here. The default is _/run/hugekeep_.

*HUGEKEEP_TEXT*
	*1* is *--huge-text*. *0* keeps *--tune* from moving the code.

*HUGEKEEP_TUNE*
	*1* is *--tune*.

# LIMITS

A limit that is lowered after the start still kills a server whose pages are
not all touched. So does a later neighbour under the same limit.
HUGEKEEP_TOUCH=always prevents both.

A request that the free pages cover whole succeeds, even if they were set
aside for a neighbour.

A library that comes after this one in LD_PRELOAD does not see the three
calls. Private huge pages are only touched. Requests with MAP_FIXED or
MAP_NORESERVE, and files on hugetlbfs, are left to the kernel.

# SEE ALSO

*hugekeep*(8), *ld.so*(8)
