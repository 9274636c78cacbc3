#include "child/ownership.h"

#include <fcntl.h>

#include "base/file.h"

/* Root goes only as far as the first directory that is someone else's; from there that user walks on. A link
 * of a user's could lead to anyone's cluster, so the walk ends there, with that user. A link of root's may
 * lead to such a link, so its target is walked name by name too. */
static Owner walk(const char *path)
{
    Path rest = path_format("%s", path);
    AUTO_CLOSE int at_fd = open(TREE("/"), O_PATH);
    Owner found = { 0 };
    struct stat status;
    int links = 0;

    for (Path name = path_take_name(&rest); name.text[0]; name = path_take_name(&rest)) {
        AUTO_CLOSE int fd = openat(at_fd, name.text, O_PATH | O_NOFOLLOW);
        if (fstat(fd, &status) < 0)
            break;
        if (S_ISLNK(status.st_mode) && status.st_uid == 0) {
            Path target = { "" };
            if (++links > PATH_LINKS_MAX || readlinkat(fd, "", target.text, sizeof target.text - 1) < 0)
                break;
            rest = path_format("%s/%s", target.text, rest.text);
            close(fd);
            fd = openat(at_fd, target.text[0] == '/' ? "/" : ".", O_PATH);
        }
        close(at_fd);
        at_fd = TAKE(fd, -1);
        if (status.st_uid == 0 || status.st_uid == found.uid)
            continue;

        found = owner_with_uid(status.st_uid, status.st_gid);
        if (getuid() == 0 && !*tree_root() && (seteuid(0) < 0 || seteuid(found.uid) < 0))
            break;
    }
    return found;
}

Owner ownership_walk(const char *path)
{
    Owner found = walk(path);

    /* Otherwise owner_become() would take the child for unprivileged, and leave it its way back to root. */
    if (getuid() == 0 && seteuid(0) < 0)
        abort();
    return found;
}
