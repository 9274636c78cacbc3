#include "service/root/root.h"

#include <sys/mman.h>

#include "base/file.h"

int result_write(int fd, const JobResult *result)
{
    return write_all(fd, result, sizeof *result);
}

int result_add_reply(int fd, const char *text)
{
    return write_all(fd, text, strlen(text) + 1);
}

int result_open(int fd, ResultFile *ret)
{
    struct stat status;

    if (fstat(fd, &status) < 0 || (size_t)status.st_size < sizeof(JobResult))
        return -EBADMSG;
    char *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return -errno;

    *ret = (ResultFile){ .bytes = bytes, .count = (size_t)status.st_size, .offset = sizeof(JobResult) };
    memcpy(&ret->result, bytes, sizeof ret->result);
    return 0;
}

const char *result_next_reply(ResultFile *file)
{
    if (file->offset >= file->count)
        return NULL;

    const char *text = file->bytes + file->offset;
    const char *end = memchr(text, '\0', file->count - file->offset);
    if (!end)
        return NULL;
    file->offset += (size_t)(end - text) + 1;
    return text;
}

void result_close(ResultFile *file)
{
    if (file->bytes)
        munmap(TAKE(file->bytes, NULL), file->count);
}
