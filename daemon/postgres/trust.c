#include "postgres/trust.h"

#include <grp.h>
#include <pwd.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "postgres/owner.h"

#define LINKS_MAX 40 /* the kernel's own */

static bool is_us_or_root(uid_t uid)
{
    return uid == 0 || uid == geteuid();
}

/* Under a umask of 002, a user's files are writable by a group that has only that user. */
static bool group_has_others(gid_t gid)
{
    const struct group *group = getgrgid(gid);
    const struct passwd *user;

    for (char **name = group ? group->gr_mem : NULL; name && *name; name++) {
        user = getpwnam(*name);
        if (user && !is_us_or_root(user->pw_uid))
            return true;
    }
    setpwent();
    while ((user = getpwent()) && (user->pw_gid != gid || is_us_or_root(user->pw_uid)))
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

static int refuse_writable(const char *path, Error *error)
{
    return error_set(error, -EPERM, "other users can write to %s", path);
}

/* Takes the first name off `rest`. */
static Path next_name(Path *rest)
{
    const char *name = rest->text + strspn(rest->text, "/");
    size_t length = strcspn(name, "/");
    Path taken = path_format("%.*s", (int)length, name);

    SET(rest->text, name + length);
    return taken;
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

int trust_check(const char *path, Error *error)
{
    Path reached = { "/" }, rest = path_format("%s", path);
    struct stat parent, status;
    int links = 0;

    if (rest.text[0] != '/')
        return error_set(error, -EPERM, "\"%s\" is not an absolute path", path);
    /* `reached` never holds a link, so each step sees what the kernel will. */
    while (lstat(reached.text, &parent) == 0) {
        bool is_shared = others_can_write(reached.text, &parent);
        Path name = next_name(&rest);
        if (!name.text[0])
            return is_shared && !S_ISCHR(parent.st_mode) ? refuse_writable(reached.text, error) : 0;

        Path entry = path_format("%s/%s", reached.text[1] ? reached.text : "", name.text);
        if (!entry.text[0])
            break;
        bool exists = lstat(entry.text, &status) == 0;
        /* In a sticky directory such as /tmp, others can add a name but not replace one. */
        if (is_shared && !(exists && (parent.st_mode & S_ISVTX)))
            return refuse_writable(reached.text, error);
        if (!exists)
            return 0;
        if (!is_us_or_root(status.st_uid))
            return error_set(error, -EPERM, "%s belongs to %s", entry.text, owner_name(status.st_uid).text);

        if (!S_ISLNK(status.st_mode))
            reached = entry;
        else if (++links > LINKS_MAX || follow_link(entry.text, &reached, &rest) < 0)
            break;
    }
    return error_set(error, -EPERM, "%s cannot be followed to its end", path);
}
