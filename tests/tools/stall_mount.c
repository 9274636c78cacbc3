/* Covers a directory with a read-only FUSE view of itself, and says so. While the file FLAG exists it takes
 * requests and answers none, so that callers hang as on a dead file server, where SIGKILL does not end them.
 * Killing this process aborts the mount, and frees them. */
#include <dirent.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base/base.h"

#define READ_BYTES_MAX (128 * 1024)

/* Nothing is written here, so a request holds a name at most. */
typedef struct {
    struct fuse_in_header header;
    union {
        struct fuse_read_in read;
        char name[FUSE_MIN_READ_BUFFER];
    };
} Request;

static int fuse_fd, directory_fd;
static char **paths; /* by node id, less FUSE_ROOT_ID */
static size_t path_count;

static uint64_t node_of(const char *path)
{
    size_t at = 0;

    while (at < path_count && strcmp(paths[at], path) != 0)
        at++;
    if (at == path_count)
        *APPEND(paths, path_count) = must(strdup(path));
    return FUSE_ROOT_ID + at;
}

static void reply(const Request *request, int error, const void *body, size_t bytes)
{
    struct fuse_out_header header = { sizeof header + (error ? 0 : bytes), -error, request->header.unique };
    const struct iovec parts[] = { { &header, sizeof header }, { (void *)body, error ? 0 : bytes } };

    (void)!writev(fuse_fd, parts, ARRAY_SIZE(parts));
}

static int describe(const char *path, struct fuse_attr *ret)
{
    struct stat status;

    if (fstatat(directory_fd, path, &status, 0) < 0)
        return errno;
    *ret = (struct fuse_attr){ .ino = status.st_ino,
                               .size = (uint64_t)status.st_size,
                               .mtime = (uint64_t)status.st_mtime,
                               .ctime = (uint64_t)status.st_ctime,
                               .mode = status.st_mode,
                               .nlink = (uint32_t)status.st_nlink,
                               .uid = status.st_uid,
                               .gid = status.st_gid };
    return 0;
}

static void look_up(const Request *request, const char *parent)
{
    struct fuse_entry_out entry = { 0 };
    AUTO_FREE char *path = NULL;

    if (asprintf(&path, "%s/%s", parent, request->name) < 0)
        abort();
    entry.nodeid = node_of(path);
    reply(request, describe(path, &entry.attr), &entry, sizeof entry);
}

static void read_file(const Request *request, const char *path)
{
    static char bytes[READ_BYTES_MAX];
    AUTO_CLOSE int fd = openat(directory_fd, path, O_RDONLY);
    ssize_t got = pread(fd, bytes, MIN(request->read.size, sizeof bytes), (off_t)request->read.offset);

    reply(request, got < 0 ? errno : 0, bytes, (size_t)got);
}

/* One entry a call: the offset counts them. */
static void read_directory(const Request *request, const char *path)
{
    union {
        struct fuse_dirent entry;
        char bytes[FUSE_NAME_OFFSET + sizeof(struct dirent)];
    } out = { 0 };
    DIR *directory = fdopendir(openat(directory_fd, path, O_RDONLY));
    const struct dirent *found = NULL;

    for (uint64_t at = 0; directory && at <= request->read.offset; at++)
        found = readdir(directory);
    if (found) {
        out.entry.ino = found->d_ino;
        out.entry.off = request->read.offset + 1;
        out.entry.type = found->d_type;
        out.entry.namelen = (uint32_t)strlen(found->d_name);
        memcpy(out.bytes + FUSE_NAME_OFFSET, found->d_name, out.entry.namelen);
    }
    reply(request, directory ? 0 : EIO, &out, found ? FUSE_DIRENT_SIZE(&out.entry) : 0);
    if (directory)
        closedir(directory);
}

/* No answer may be cached, so that every look at the directory comes here. */
static void answer(const Request *request)
{
    static const struct fuse_init_out init = { .major = FUSE_KERNEL_VERSION, .minor = 26 };
    static const struct fuse_open_out opened = { 0 };
    const char *path = paths[MAX(request->header.nodeid, FUSE_ROOT_ID) - FUSE_ROOT_ID];
    struct fuse_attr_out described = { 0 };

    switch (request->header.opcode) {
    case FUSE_INIT:
        reply(request, 0, &init, sizeof init);
        break;
    case FUSE_LOOKUP:
        look_up(request, path);
        break;
    case FUSE_GETATTR:
        reply(request, describe(path, &described.attr), &described, sizeof described);
        break;
    case FUSE_OPEN:
    case FUSE_OPENDIR:
        reply(request, 0, &opened, sizeof opened);
        break;
    case FUSE_READ:
        read_file(request, path);
        break;
    case FUSE_READDIR:
        read_directory(request, path);
        break;
    case FUSE_FORGET:
    case FUSE_BATCH_FORGET:
    case FUSE_INTERRUPT:
        break;
    default:
        reply(request, ENOSYS, NULL, 0);
    }
}

int main(int argc, char **argv)
{
    AUTO_FREE Request *waiting = NULL;
    size_t waiting_count = 0;
    char options[128];

    if (argc != 3) {
        fputs("usage: stall_mount DIRECTORY FLAG\n", stderr);
        return 2;
    }
    directory_fd = open(argv[1], O_PATH | O_DIRECTORY);
    fuse_fd = open("/dev/fuse", O_RDWR | O_NONBLOCK);
    snprintf(options, sizeof options,
             "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other,default_permissions", fuse_fd);
    if (directory_fd < 0 || fuse_fd < 0 || mount("stall", argv[1], "fuse", MS_RDONLY, options) < 0) {
        perror(argv[1]);
        return 1;
    }
    node_of(".");
    puts("mounted");
    fflush(stdout);

    while (poll(&(struct pollfd){ .fd = fuse_fd, .events = POLLIN }, 1, 100) >= 0) {
        Request request;
        if (read(fuse_fd, &request, sizeof request) > 0)
            *APPEND(waiting, waiting_count) = request;
        else if (errno == ENODEV)
            return 0;
        if (access(argv[2], F_OK) == 0)
            continue;
        FOR_EACH(each, waiting, waiting_count)
            answer(each);
        waiting_count = 0;
    }
    return 1;
}
