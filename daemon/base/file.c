#include "base/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <sys/sysmacros.h>

static char root[PATH_BYTES];

Path path_format(const char *format, ...)
{
    Path path;
    va_list arguments;

    va_start(arguments, format);
    if ((size_t)vsnprintf(path.text, sizeof path.text, format, arguments) >= sizeof path.text)
        path.text[0] = '\0';
    va_end(arguments);
    return path;
}

Path path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');

    if (!slash)
        return path_format(".");
    return path_format("%.*s", slash == path ? 1 : (int)(slash - path), path);
}

Path path_take_name(Path *rest)
{
    const char *name = rest->text + strspn(rest->text, "/");
    size_t length = strcspn(name, "/");
    Path taken = path_format("%.*s", (int)length, name);

    SET(rest->text, name + length);
    return taken;
}

bool path_is_below(const char *path, const char *directory)
{
    size_t length = strlen(directory);

    while (length && directory[length - 1] == '/')
        length--;
    return strncmp(path, directory, length) == 0 && (path[length] == '/' || !path[length]);
}

Message path_quote(const char *path)
{
    static const char plain[] = "/._-+@0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    Message quoted = { "'" };

    if (*path && !path[strspn(path, plain)])
        return message_format("%s", path);
    for (size_t length; *path; path += length) {
        length = MAX(strcspn(path, "'"), 1);
        quoted = *path == '\'' ? message_format("%s'\\''", quoted.text)
                               : message_format("%s%.*s", quoted.text, (int)length, path);
    }
    return message_format("%s'", quoted.text);
}

bool words_join(char *buffer, size_t buffer_bytes, const Words *words)
{
    Message line = { "" };

    FOR_EACH_IN(word, *words)
        line = message_format("%s%s%s", line.text, line.text[0] ? " " : "", path_quote(*word).text);
    bool fits = text_set(buffer, buffer_bytes, line.text);
    if (!fits)
        buffer[0] = '\0';
    return fits;
}

void tree_set_root(const char *directory)
{
    SET(root, text_equal(directory, "/") ? "" : directory);
}

const char *tree_root(void)
{
    return root;
}

Path tree_path(const char *path)
{
    if (!root[0])
        return path_format("%s", path);

    Path reached = path_format("%s", root), rest = path_format("%s", path);
    bool has_absolute_link = false;
    int links = 0;

    for (Path name = path_take_name(&rest); name.text[0]; name = path_take_name(&rest)) {
        Path entry = path_format("%s/%s", reached.text, name.text), target = { "" };
        if (!entry.text[0])
            return entry;
        if (text_equal(name.text, ".") || text_equal(name.text, "..")) {
            if (name.text[1] && !text_equal(reached.text, root))
                reached = path_parent(reached.text);
            continue;
        }
        if (readlink(entry.text, target.text, sizeof target.text - 1) < 0) {
            reached = entry;
            continue;
        }
        /* The kernel can tell of a loop only where it would stay in the tree. */
        has_absolute_link |= target.text[0] == '/';
        if (++links > PATH_LINKS_MAX)
            return has_absolute_link ? (Path){ "" } : entry;
        rest = path_format("%s%s", target.text, rest.text);
        /* Such a link masks a file, also in a tree that has no /dev. */
        if (!rest.text[0] || text_equal(rest.text, "/dev/null"))
            return rest;
        if (target.text[0] == '/')
            SET(reached.text, root);
    }
    return reached;
}

Path tree_link_path(const char *path)
{
    const char *slash = strrchr(path, '/');

    if (!root[0] || !slash)
        return tree_path(path);
    Path parent = tree_path(path_parent(path).text);
    return parent.text[0] ? path_format("%s%s", parent.text, slash) : parent;
}

Path tree_canonical(const char *path)
{
    AUTO_FREE char *real = realpath(TREE(path), NULL);
    const char *inside = real ? text_after(real, root) : NULL;
    if (inside)
        return path_format("%s", *inside ? inside : "/");

    const char *slash = strrchr(path, '/');
    if (!slash || !path[1])
        return path_format("%s", path);
    Path parent = tree_canonical(path_parent(path).text);
    if (!slash[1])
        return parent;
    return path_format("%s%s", parent.text[1] ? parent.text : "", slash);
}

/* Not glob(), which would follow a link out of the tree. */
static void glob_below(Words *paths, const char *reached, Path rest)
{
    Path name = path_take_name(&rest);
    struct dirent **entries = NULL;
    struct stat status;

    if (!name.text[0]) {
        if (lstat(TREE_LINK(reached), &status) == 0)
            words_add(paths, reached);
        return;
    }
    if (!strpbrk(name.text, "*?[\\")) {
        glob_below(paths, PATH("%s/%s", reached, name.text), rest);
        return;
    }
    int count = scandir(TREE(PATH("%s/", reached)), &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *entry = entries[i];
        if (fnmatch(name.text, entry->d_name, FNM_PERIOD) == 0)
            glob_below(paths, PATH("%s/%s", reached, entry->d_name), rest);
    }
    free(entries);
}

void tree_glob(Words *paths, const char *pattern)
{
    glob_below(paths, "", path_format("%s", pattern));
}

static int open_regular(const char *path)
{
    struct stat status;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    if (S_ISDIR(status.st_mode))
        return -EISDIR;
    if (!S_ISREG(status.st_mode) && !(S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3)))
        return -ENOTSUP;
    return TAKE(fd, -1);
}

int file_read_up_to(const char *path, size_t max_bytes, char **ret_text, size_t *ret_bytes)
{
    AUTO_CLOSE int fd = open_regular(path);
    if (fd < 0)
        return fd;

    size_t capacity = 4096, length = 0;
    AUTO_FREE char *text = must(malloc(capacity + 1));
    for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(fd, text + length, capacity - length))) != 0;) {
        if (got < 0)
            return errno ? -errno : -EIO;
        length += (size_t)got;
        if (length > max_bytes)
            return -EFBIG;
        if (length == capacity) {
            capacity *= 2;
            text = must(realloc(text, capacity + 1));
        }
    }
    text[length] = '\0';
    *ret_text = TAKE(text, NULL);
    if (ret_bytes)
        *ret_bytes = length;
    return 0;
}

int file_read(const char *path, char **ret_text, size_t *ret_bytes)
{
    return file_read_up_to(path, FILE_BYTES_MAX, ret_text, ret_bytes);
}

int file_read_line(const char *path, char *buffer, size_t buffer_bytes)
{
    buffer[0] = '\0';
    AUTO_CLOSE int fd = open_regular(path);
    if (fd < 0)
        return fd;

    ssize_t got = TEMP_FAILURE_RETRY(read(fd, buffer, buffer_bytes - 1));
    if (got < 0)
        return -errno;
    buffer[got] = '\0';
    buffer[strcspn(buffer, "\n")] = '\0';
    return 0;
}

const char *file_problem(int r)
{
    if (r == -ENOTSUP)
        return "it is not a regular file";
    return r == -EFBIG ? "it is larger than 1MB" : strerror(-r);
}

bool file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

int write_all(int fd, const void *bytes, size_t count)
{
    for (size_t done = 0; done < count;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, count - done));
        if (written < 0)
            return -errno;
        done += (size_t)written;
    }
    return 0;
}

int file_create(const char *path, const void *bytes, size_t count, mode_t mode)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    return fd < 0 || fchmod(fd, mode) < 0 ? -errno : write_all(fd, bytes, count);
}

static int flush(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 || fsync(fd) < 0 ? -errno : 0;
}

int file_replace(const char *path, const char *text, mode_t mode, bool durable)
{
    Path draft = path_format("%s.new", path);

    unlink(draft.text);
    int r = file_create(draft.text, text, strlen(text), mode);
    if (r == 0 && durable)
        r = flush(draft.text);
    if (r == 0 && rename(draft.text, path) < 0)
        r = -errno;
    if (r < 0)
        unlink(draft.text);
    else if (durable)
        r = flush(path_parent(path).text);
    return r;
}

int directory_create(const char *path, mode_t mode)
{
    if (file_exists(path))
        return 0;
    Path parent = path_parent(path);
    mode_t parent_mode = text_ends_with(path, "/") ? mode : 0755;
    int r = text_equal(parent.text, path) ? 0 : directory_create(parent.text, parent_mode);
    if (r < 0)
        return r;
    if (mkdir(path, mode) < 0)
        return errno == EEXIST ? 0 : -errno;
    return chmod(path, mode) < 0 ? -errno : 0;
}

const char *field_find(const char *text, const char *key)
{
    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        const char *rest = text_after(line, key);
        if (rest && *rest == ':')
            return rest + 1 + strspn(rest + 1, " \t");
    }
    return NULL;
}

uint64_t field_number(const char *text, const char *key)
{
    const char *value = field_find(text, key);
    return value ? strtoull(value, NULL, 10) : 0;
}
