/* The process that the library finds itself in. */
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/auxv.h>
#include <sys/syscall.h>

#include "base/server_name.h"
#include "preload/preload.h"

bool process_is_server(void)
{
    Path path = { "" };

    /* Not argv[0], which the server overwrites and a wrapper script shares. */
    if (readlink("/proc/self/exe", path.text, sizeof path.text - 1) < 0)
        SET(path.text, (const char *)getauxval(AT_EXECFN));
    const char *slash = strrchr(path.text, '/'), *name = slash ? slash + 1 : path.text;
    /* A package upgrade replaces the file under a running server. */
    return server_name_is(name, "") || server_name_is(name, " (deleted)");
}

bool process_is_short_run(void)
{
    static const char *const modes[] = { "-V", "--version", "-C", "--boot", "--check", "--single" };
    char arguments[2 * PATH_BYTES] = "";
    AUTO_CLOSE int fd = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);

    if (read(fd, arguments, sizeof arguments - 2) < 0)
        return false;
    FOR_EACH(mode, modes, ARRAY_SIZE(modes))
        if (text_equal(arguments + strlen(arguments) + 1, *mode))
            return true;
    return false;
}

/* Early on SIGPIPE still kills, and stderr may be a pipe that no one reads. */
static void write_without_signal(const char *line, size_t bytes)
{
    sigset_t pipe_signal, before;

    sigemptyset(&pipe_signal);
    sigaddset(&pipe_signal, SIGPIPE);
    sigprocmask(SIG_BLOCK, &pipe_signal, &before);
    if (write_all(STDERR_FILENO, line, bytes) == -EPIPE)
        sigtimedwait(&pipe_signal, NULL, &(struct timespec){ 0 });
    sigprocmask(SIG_SETMASK, &before, NULL);
}

void say(const char *format, ...)
{
    char line[MESSAGE_BYTES] = "hugekeep: ";
    size_t length = strlen(line);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line + length, sizeof line - length, format, arguments);
    va_end(arguments);
    for (; line[length]; length++)
        if ((unsigned char)line[length] < ' ')
            line[length] = '?';
    line[length] = '\n';
    write_without_signal(line, length + 1);
}

Message line_after(const char *path, const char *prefix)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    const char *rest = NULL;
    char text[8192] = "";

    if (fd >= 0 && read(fd, text, sizeof text - 1) > 0)
        for (char *cursor = text, *line; !rest && (line = strsep(&cursor, "\n"));)
            rest = text_after(line, prefix);
    return message_format("%s", rest ? rest + strspn(rest, " \t") : "");
}

uint64_t number_after(const char *path, const char *prefix)
{
    /* Built on glibc 2.38 or later, strtoull() would need that version. */
    return (uint64_t)strtod(line_after(path, prefix).text, NULL);
}

uint64_t thp_bytes(void)
{
    return number_after(THP_DIRECTORY "/hpage_pmd_size", "");
}

void *kernel_mmap(void *address, size_t bytes, int protection, int flags, int fd, int64_t offset)
{
#if defined SYS_mmap2
    if (offset % 4096 || (uint64_t)offset >> 44) {
        errno = EINVAL;
        return MAP_FAILED;
    }
    return (void *)syscall(SYS_mmap2, address, bytes, protection, flags, fd, (long)(offset / 4096));
#elif defined __s390x__
    return (void *)syscall(SYS_mmap, (long[]){ (long)address, (long)bytes, protection, flags, fd, offset });
#else
    return (void *)syscall(SYS_mmap, address, bytes, (long)protection, (long)flags, (long)fd, offset);
#endif
}
