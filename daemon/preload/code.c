/* HUGEKEEP_TEXT=1: the server's code on transparent huge pages. A replacement for the huge pages that hold
 * the code is prepared elsewhere and moved into place in one step, before any of that code has run. */
#include <fcntl.h>
#include <link.h>

#include "base/mman.h"
#include "preload/preload.h"

#define HUGE_BYTES_MAX MiB(32) /* beyond it, the one page would reach into the server's data */

typedef ElfW(Phdr) Header;

typedef struct {
    uintptr_t start, end;
} Range;

typedef struct {
    Header headers[16]; /* of what is loaded; a copy, since the binary's own may lie in the window */
    size_t header_count;
    uintptr_t base, page_bytes, huge_bytes;
    int fd;
    Range code;
    Range window; /* the huge pages to replace */
} Binary;

#define FOR_EACH_LOADED(header, binary) FOR_EACH(header, (binary)->headers, (binary)->header_count)

static size_t length(Range range)
{
    return range.end > range.start ? range.end - range.start : 0;
}

static Range overlap(Range a, Range b)
{
    return (Range){ MAX(a.start, b.start), MIN(a.end, b.end) };
}

static Range widen(Range range, uintptr_t unit)
{
    return (Range){ range.start / unit * unit, (range.end + unit - 1) / unit * unit };
}

static Range pages_of(const Binary *binary, const Header *header)
{
    uintptr_t start = binary->base + header->p_vaddr;
    return widen((Range){ start, start + header->p_memsz }, binary->page_bytes);
}

static int64_t offset_of(const Binary *binary, const Header *header, uintptr_t address)
{
    return (int64_t)header->p_offset + (intptr_t)(address - binary->base - header->p_vaddr);
}

static int take_first_object(struct dl_phdr_info *object, size_t bytes, void *data)
{
    Binary *binary = data;

    (void)bytes;
    binary->base = object->dlpi_addr;
    FOR_EACH(header, object->dlpi_phdr, object->dlpi_phnum)
        if (header->p_type == PT_LOAD && binary->header_count < ARRAY_SIZE(binary->headers))
            binary->headers[binary->header_count++] = *header;
    return 1;
}

/* The code, rounded outwards over read-only data and gaps, but never over a page that is written. */
static void find_window(Binary *binary)
{
    binary->code = (Range){ UINTPTR_MAX, 0 };
    FOR_EACH_LOADED(header, binary)
        if (header->p_flags & PF_X) {
            Range pages = pages_of(binary, header);
            binary->code = (Range){ MIN(binary->code.start, pages.start), MAX(binary->code.end, pages.end) };
        }

    binary->window = widen(binary->code, binary->huge_bytes);
    FOR_EACH_LOADED(header, binary)
        if ((header->p_flags & (PF_R | PF_W)) != PF_R) {
            Range pages = pages_of(binary, header), barred = widen(pages, binary->huge_bytes);
            if (pages.end <= binary->code.start)
                binary->window.start = MAX(binary->window.start, barred.end);
            else
                binary->window.end = MIN(binary->window.end, barred.start);
        }
}

static const Header *header_at(const Binary *binary, uintptr_t address)
{
    FOR_EACH_LOADED(header, binary)
        if (length(overlap(pages_of(binary, header), (Range){ address, address + 1 })))
            return header;
    return NULL;
}

static uint64_t huge_bytes_mapped(const char *kind)
{
    return KiB(number_after("/proc/self/smaps_rollup", kind));
}

static uint64_t file_huge_bytes_mapped(void)
{
    return huge_bytes_mapped("FilePmdMapped:") + huge_bytes_mapped("ShmemPmdMapped:");
}

/* The file's own pages keep their symbols for profilers, but only an aligned and padded file allows it. */
static bool stage_file(const Binary *binary, char *stage)
{
    const Header *code = header_at(binary, binary->code.start);
    int64_t offset = offset_of(binary, code, binary->window.start);
    size_t bytes = length(binary->window);

    if (offset < 0 || (uint64_t)offset % binary->huge_bytes ||
        offset + (int64_t)bytes > lseek(binary->fd, 0, SEEK_END))
        return false;
    FOR_EACH_LOADED(header, binary)
        if (length(overlap(pages_of(binary, header), binary->window)) &&
            offset_of(binary, header, binary->window.start) != offset)
            return false;

    uint64_t before = file_huge_bytes_mapped();
    if (kernel_mmap(stage, bytes, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, binary->fd, offset) !=
        stage)
        return false;
    madvise(stage, bytes, MADV_HUGEPAGE);
    for (size_t at = 0; at < bytes; at += binary->huge_bytes)
        (void)*(volatile char *)(stage + at);
    madvise(stage, bytes, MADV_COLLAPSE);
    return file_huge_bytes_mapped() >= before + bytes;
}

/* From the file and not from memory: a copy of a uprobe's breakpoint would kill the server. */
static int stage_copy(const Binary *binary, char *stage, Message *ret_problem)
{
    size_t bytes = length(binary->window);
    uint64_t before = huge_bytes_mapped("AnonHugePages:");
    Message overcommit = line_after("/proc/sys/vm/overcommit_memory", "");

    /* Backends share the copy, but each fork counts it against CommitLimit, so fewer clients would fit. */
    if (!text_equal(overcommit.text, "0") && !text_equal(overcommit.text, "1")) {
        *ret_problem = message_format(
            "vm.overcommit_memory %s, and each backend would be charged %s for a copy. Nothing needs doing",
            *overcommit.text ? "is 2" : "is hidden (as by ProcSubset=) and may be 2", SIZE(bytes));
        return -ENOMEM;
    }
    if (kernel_mmap(stage, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) !=
        stage)
        return -errno;
    madvise(stage, bytes, MADV_HUGEPAGE);
    FOR_EACH_LOADED(header, binary) {
        Range part = overlap(pages_of(binary, header), binary->window);
        if (length(part) && pread(binary->fd, stage + (part.start - binary->window.start), length(part),
                                  offset_of(binary, header, part.start)) < 0)
            return -errno;
    }
    madvise(stage, bytes, MADV_COLLAPSE);
    if (huge_bytes_mapped("AnonHugePages:") < before + bytes) {
        *ret_problem =
            message_format("the kernel did not give %s of transparent huge pages. If " THP_DIRECTORY
                           "/enabled says never, write madvise to it and restart. Otherwise memory is full "
                           "or fragmented, and a later start may get them",
                           SIZE(bytes));
        return -ENOMEM;
    }
    __builtin___clear_cache(stage, stage + bytes);
    if (mprotect(stage, bytes, PROT_READ | PROT_EXEC) < 0) {
        *ret_problem =
            message_format("a copy may not be made executable (%s); lift MemoryDenyWriteExecute= or "
                           "SELinux's ban on execmem",
                           strerror(errno));
        return -EACCES;
    }
    return 0;
}

/* Whether the move would change nothing that is mapped now. With MS_ASYNC, msync() only fails for a gap. */
static bool stage_matches(const Binary *binary, const char *stage)
{
    for (uintptr_t at = binary->window.start; at < binary->window.end; at += binary->page_bytes)
        if (header_at(binary, at)
                ? memcmp((void *)at, stage + (at - binary->window.start), binary->page_bytes) != 0
                : msync((void *)at, 1, MS_ASYNC) == 0 || errno != ENOMEM)
            return false;
    return true;
}

static int move_into_place(const Binary *binary, char *stage)
{
    size_t bytes = length(binary->window);

    if (mremap(stage, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)binary->window.start) !=
        MAP_FAILED)
        return 0;

    /* The kernel may have cleared the place before it failed. */
    int r = -errno;
    FOR_EACH_LOADED(header, binary) {
        Range part = overlap(pages_of(binary, header), binary->window);
        if (length(part))
            kernel_mmap((void *)part.start, length(part),
                        PROT_READ | (header->p_flags & PF_X ? PROT_EXEC : 0), MAP_PRIVATE | MAP_FIXED,
                        binary->fd, offset_of(binary, header, part.start));
    }
    return r;
}

/* `ret_problem` is set where the errno does not tell enough. */
static int replace_window(const Binary *binary, Message *ret_problem)
{
    size_t room_bytes = length(binary->window) + binary->huge_bytes;
    char *room = kernel_mmap(NULL, room_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return -errno;

    char *stage = room + -(uintptr_t)room % binary->huge_bytes;
    int r = stage_file(binary, stage) ? 0 : stage_copy(binary, stage, ret_problem);
    if (r == 0 && !stage_matches(binary, stage)) {
        *ret_problem =
            message_format("it differs from its file; start it with no debugger or uprobe attached");
        r = -EBUSY;
    }
    if (r == 0)
        r = move_into_place(binary, stage);
    munmap(room, room_bytes);
    return r;
}

void put_code_on_huge_pages(void)
{
    Binary binary = { 0 };
    Message problem = { "" };

    dl_iterate_phdr(take_first_object, &binary);
    binary.page_bytes = (uintptr_t)getpagesize();
    binary.huge_bytes = thp_bytes();
    if (!binary.huge_bytes || binary.huge_bytes > HUGE_BYTES_MAX) {
        say("PostgreSQL's code stays on small pages: this kernel has no transparent huge pages of up to %s",
            SIZE(HUGE_BYTES_MAX));
        return;
    }
    find_window(&binary);

    int r = 0;
    if (length(binary.window)) {
        AUTO_CLOSE int fd = binary.fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
        r = fd < 0 ? -errno : replace_window(&binary, &problem);
    }
    size_t left_bytes = length(binary.code) - length(overlap(binary.code, binary.window));
    if (r < 0 && !*problem.text)
        problem = message_format("%s, while it was being copied; look for a memory limit or a system call "
                                 "filter in the server's unit or container",
                                 strerror(-r));
    if (r < 0)
        say("PostgreSQL's code stays on small pages: %s. The server works all the same", problem.text);
    else if (left_bytes)
        say("%s of PostgreSQL's %s of code stays on small pages, as it shares a huge page with writable "
            "data; link it with -z max-page-size=%" PRIuPTR
            " if you build it yourself. Otherwise nothing needs doing",
            SIZE(left_bytes), SIZE(length(binary.code)), binary.huge_bytes);
}
