/* Whose a path is, and whether a file is its user's own code. */
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/xattr.h>

#include "child/child.h"

/* Root goes only as far as the first directory that is someone else's; from there that user walks on. A link
 * of a user's could lead to anyone's cluster, so the walk ends there, with that user. A link of root's may
 * lead to such a link, so its target is walked name by name too. */
static Owner walk(const char *path)
{
    /* In another tree, the kernel must not be left a link or a ".." that leads out of it. */
    Path rest = path_format("%s", *tree_root() ? text_after(TREE(path), tree_root()) ?: "" : path);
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

/* This runs as a cluster's owner, who may run root's files and their own. */
static bool file_owner_is_trusted(uid_t uid)
{
    return uid == 0 || uid == geteuid();
}

/* A directory service need not list a group's members, so only a local group or the user's private one can be
 * counted. */
static bool can_be_counted(gid_t gid)
{
    const struct passwd *user = getpwuid(geteuid());

    return group_is_local(gid) ||
           (user && user->pw_gid == gid && text_equal(group_name(gid).text, user->pw_name));
}

/* Under a umask of 002, a user's files are writable by a group that has only that user. */
static bool group_has_others(gid_t gid)
{
    if (!can_be_counted(gid))
        return true;

    const struct group *group = getgrgid(gid);
    const struct passwd *user;

    for (char **name = group ? group->gr_mem : NULL; name && *name; name++) {
        user = getpwnam(*name);
        if (user && !file_owner_is_trusted(user->pw_uid))
            return true;
    }
    setpwent();
    while ((user = getpwent()) && (user->pw_gid != gid || file_owner_is_trusted(user->pw_uid)))
        continue;
    bool found = user != NULL;
    endpwent();
    return found || !group;
}

static bool others_can_write(const char *path, const struct stat *status)
{
    if (status->st_mode & S_IWOTH)
        return true;
    if (!(status->st_mode & S_IWGRP))
        return false;
    /* With an access list, the group's bits are the most that any of its entries allows. */
    return getxattr(path, "system.posix_acl_access", NULL, 0) > 0 || group_has_others(status->st_gid);
}

static Reason refuse(const char *path, const char *cause, const char *remedy)
{
    return reason_make(
        REASON_UNTRUSTED, MESSAGE("%s Then run " RUN_APPLY ".", remedy),
        "hugekeep did not run its postgres to size it, since another user could replace %s: %s", path, cause);
}

static Reason refuse_writable(const char *path, const char *writable, const struct stat *status)
{
    Message cause = message_format("other users can write to %s", writable);

    /* A sticky directory is meant to be shared. */
    if (status->st_mode & S_ISVTX)
        return refuse(path, cause.text,
                      "Move that file to a directory that only root and the cluster's owner can write to, "
                      "and correct the line that names it.");
    return refuse(path, cause.text, MESSAGE("Run `chmod go-w %s`.", path_quote(writable).text));
}

/* The remedy gives it to the directory's owner. To give a shared path such as /etc/postgresql to one
 * cluster's owner would hand that user the other clusters. */
static Reason refuse_owner(const char *path, const char *owned, uid_t uid, uid_t directory_uid)
{
    return refuse(
        path, MESSAGE("%s belongs to %s", owned, owner_name(uid).text),
        MESSAGE("If you trust what is there, run `chown -h %u %s`.", directory_uid, path_quote(owned).text));
}

/* Puts the link's target in front of what is left to walk. */
static int follow_link(const char *link, Path *reached, Path *rest)
{
    Path target = { "" };

    if (readlink(link, target.text, sizeof target.text - 1) < 0)
        return -errno;
    if (target.text[0] == '/')
        SET(reached->text, "/");
    *rest = path_format("%s/%s", target.text, rest->text);
    return rest->text[0] ? 0 : -ENAMETOOLONG;
}

Reason trust_check(const char *path)
{
    Path reached = { "/" }, rest = path_format("%s", path);
    struct stat parent, status;
    int links = 0;

    if (rest.text[0] != '/')
        return refuse(path, "it is not an absolute path", "Name it from the root.");
    /* `reached` never holds a link, so each step sees what the kernel will. */
    while (lstat(reached.text, &parent) == 0) {
        bool is_shared = others_can_write(reached.text, &parent);
        Path name = path_take_name(&rest);
        if (!name.text[0] && is_shared && !S_ISCHR(parent.st_mode))
            return refuse_writable(path, reached.text, &parent);
        if (!name.text[0])
            return (Reason){ 0 };

        Path entry = path_format("%s/%s", reached.text[1] ? reached.text : "", name.text);
        if (!entry.text[0])
            break;
        bool exists = lstat(entry.text, &status) == 0;
        /* In a sticky directory such as /tmp, others can add a name but not replace one. */
        if (is_shared && !(exists && (parent.st_mode & S_ISVTX)))
            return refuse_writable(path, reached.text, &parent);
        if (!exists)
            return (Reason){ 0 };
        if (!file_owner_is_trusted(status.st_uid))
            return refuse_owner(path, entry.text, status.st_uid, parent.st_uid);

        if (!S_ISLNK(status.st_mode))
            reached = entry;
        else if (++links > PATH_LINKS_MAX || follow_link(entry.text, &reached, &rest) < 0)
            break;
    }
    return refuse(path, "it cannot be followed to its end", "Correct the symbolic links on its path.");
}
