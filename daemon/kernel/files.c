/* The Kernel that is the files of /proc and /sys. */
#include <dirent.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/file.h"
#include "kernel/kernel.h"

typedef struct {
    char *path;
    int fd;
} OpenFile;

static int open_file(const char *path, int flags)
{
    int fd = open(TREE(path), flags | O_CLOEXEC | O_NONBLOCK);
    return fd < 0 ? -errno : fd;
}

static int read_from_start(int fd, char *buffer, size_t buffer_bytes)
{
    ssize_t got = pread(fd, buffer, buffer_bytes - 1, 0);
    if (got < 0)
        return -errno;
    buffer[got] = '\0';
    return 0;
}

static int read_once(Kernel *kernel, const char *path, char *buffer, size_t buffer_bytes)
{
    (void)kernel;
    AUTO_CLOSE int fd = open_file(path, O_RDONLY);
    return fd < 0 ? fd : read_from_start(fd, buffer, buffer_bytes);
}

static int read_cached(Kernel *kernel, const char *path, char *buffer, size_t buffer_bytes)
{
    static OpenFile files[128];
    static size_t count;

    FOR_EACH(file, files, count)
        if (text_equal(file->path, path))
            return read_from_start(file->fd, buffer, buffer_bytes);
    if (count == ARRAY_SIZE(files))
        return read_once(kernel, path, buffer, buffer_bytes);

    int fd = open_file(path, O_RDONLY);
    if (fd < 0)
        return fd;
    files[count++] = (OpenFile){ text_copy(path), fd };
    return read_from_start(fd, buffer, buffer_bytes);
}

static int write_value(Kernel *kernel, const char *path, const char *value)
{
    (void)kernel;
    AUTO_CLOSE int fd = open_file(path, O_WRONLY | O_TRUNC);
    AUTO_FREE char *line = text_format("%s\n", value);
    return fd < 0 ? fd : write_all(fd, line, strlen(line));
}

static int list_names(Kernel *kernel, const char *path, char *buffer, size_t buffer_bytes)
{
    (void)kernel;
    DIR *directory = opendir(TREE(path));
    if (!directory)
        return -errno;

    size_t length = 0;
    buffer[0] = '\0';
    for (struct dirent *entry; (entry = readdir(directory));)
        if (length + strlen(entry->d_name) + 2 <= buffer_bytes)
            length += (size_t)sprintf(buffer + length, "%s\n", entry->d_name);
    closedir(directory);
    return 0;
}

static CgroupLimit read_cgroup(Kernel *kernel, pid_t pid, uint64_t page_bytes)
{
    (void)kernel;
    return cgroup_limit(tree_root(), pid, page_bytes);
}

static uint64_t read_clock(Kernel *kernel)
{
    (void)kernel;
    return now_usec();
}

Kernel *kernel_real(void)
{
    static Kernel kernel = { read_once, write_value, list_names, read_cgroup, read_clock };
    return &kernel;
}

Kernel *kernel_cached(void)
{
    static Kernel kernel = { read_cached, write_value, list_names, read_cgroup, read_clock };
    return &kernel;
}
