/* Whole files, and the movable root of --root. */
#pragma once

#include <sys/stat.h>

#include "base/text.h"

#define FILE_BYTES_MAX ((size_t)1 << 20)
#define PATH_LINKS_MAX 40 /* in one path; the kernel's own limit */

/* Only for paths. One that is too long becomes "", since a cut one could name another file. */
typedef struct {
    char text[2 * PATH_BYTES];
} Path;

Path path_format(const char *format, ...) PRINTF(1, 2);
#define PATH(...) (path_format(__VA_ARGS__).text)

/* The directory part: "/a" of "/a/b", "." of "b". */
Path path_parent(const char *path);

/* Takes the first name off `rest`; "" at its end. */
Path path_take_name(Path *rest);

/* Whether it is that directory or inside it, by their text. */
bool path_is_below(const char *path, const char *directory);

/* As one word of a shell command, for a remedy that is to be pasted. */
Message path_quote(const char *path);

/* The line that words_split() takes apart again; "" and false if it does not fit. The buffer must be smaller
 * than a Message. */
bool words_join(char *buffer, size_t buffer_bytes, const Words *words);

/* Paths are kept and shown as the examined system knows them; TREE() is applied where one is opened. */
void tree_set_root(const char *directory);
const char *tree_root(void); /* "" for the running system */

/* The path to open. Its links are followed as the examined system would, so none leads out of the tree. */
Path tree_path(const char *path);
#define TREE(path) (tree_path(path).text)

/* The same for readlink() and lstat(): a link at its end is not followed. */
Path tree_link_path(const char *path);
#define TREE_LINK(path) (tree_link_path(path).text)

/* With symbolic links resolved, as far as the path exists. */
Path tree_canonical(const char *path);

/* Appends the sorted matches of a pattern in the tree, without the root. */
void tree_glob(Words *paths, const char *pattern);

/* Never blocks. The text gets a closing NUL, and `ret_bytes` may be NULL.
 * -EISDIR, -ENOTSUP for anything else but a regular file or /dev/null, -EFBIG above FILE_BYTES_MAX. */
int file_read(const char *path, char **ret_text, size_t *ret_bytes);

/* The same with another limit, so its -EFBIG is not one for file_problem(). */
int file_read_up_to(const char *path, size_t max_bytes, char **ret_text, size_t *ret_bytes);

/* The first line of a small file, without its newline. */
int file_read_line(const char *path, char *buffer, size_t buffer_bytes);

/* The cause behind a result of file_read(), as a clause. */
const char *file_problem(int r);

bool file_exists(const char *path);
int file_create(const char *path, const void *bytes, size_t count, mode_t mode);

/* Readers see the old file or the new one, also after a power cut if `durable`. */
int file_replace(const char *path, const char *text, mode_t mode, bool durable);

/* With its parents, and whatever the umask. */
int directory_create(const char *path, mode_t mode);

int write_all(int fd, const void *bytes, size_t count);

/* In "Key: 12 kB" lines, as /proc has them: the text after "Key:" and its blanks, or NULL. */
const char *field_find(const char *text, const char *key);
uint64_t field_number(const char *text, const char *key); /* 0 if absent */
