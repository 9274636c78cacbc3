#include "base/user.h"

#include <grp.h>
#include <pwd.h>
#include <sys/prctl.h>

#include "base/size.h"

#define OVERFLOW_ID 65534

static struct {
    bool valid;
    Owner owner;
    gid_t ids[256];
    int count;
} groups;

/* By name, or if that is NULL by uid. */
static struct passwd *user_entry(const char *name, uid_t uid)
{
    FILE *file = *tree_root() ? fopen(TREE("/etc/passwd"), "re") : NULL;
    if (!file)
        return name ? getpwnam(name) : getpwuid(uid);

    struct passwd *entry;
    while ((entry = fgetpwent(file)) && !(name ? text_equal(entry->pw_name, name) : entry->pw_uid == uid))
        continue;
    fclose(file);
    return entry;
}

/* By name, or if that is NULL by gid. Closes the file. */
static struct group *group_entry_in(FILE *file, const char *name, gid_t gid)
{
    struct group *entry;

    while ((entry = fgetgrent(file)) && !(name ? text_equal(entry->gr_name, name) : entry->gr_gid == gid))
        continue;
    fclose(file);
    return entry;
}

static struct group *group_entry(const char *name, gid_t gid)
{
    FILE *file = *tree_root() ? fopen(TREE("/etc/group"), "re") : NULL;

    if (file)
        return group_entry_in(file, name, gid);
    return name ? getgrnam(name) : getgrgid(gid);
}

bool group_is_local(gid_t gid)
{
    FILE *file = fopen(TREE("/etc/group"), "re");

    return file && group_entry_in(file, NULL, gid);
}

int owner_find(const char *user, Owner *ret)
{
    uint64_t id = 0;
    bool is_id = number_parse(user, &id) == 0 && id < UINT32_MAX;
    const struct passwd *entry = user_entry(is_id ? NULL : user, (uid_t)id);

    if (!entry && !is_id)
        return -ESRCH;
    *ret = entry ? (Owner){ entry->pw_uid, entry->pw_gid } : (Owner){ (uid_t)id, (gid_t)id };
    return 0;
}

int group_find(const char *group, gid_t *ret)
{
    uint64_t id = 0;
    bool is_id = number_parse(group, &id) == 0 && id <= INT32_MAX;
    const struct group *entry = is_id ? NULL : group_entry(group, 0);

    if (!entry && !is_id)
        return -ESRCH;
    *ret = entry ? entry->gr_gid : (gid_t)id;
    return 0;
}

OwnerName owner_name(uid_t uid)
{
    const struct passwd *entry = user_entry(NULL, uid);
    OwnerName name;

    if (entry)
        SET(name.text, entry->pw_name);
    else
        PRINT(name.text, "uid %u", uid);
    return name;
}

OwnerName group_name(gid_t gid)
{
    const struct group *entry = group_entry(NULL, gid);
    OwnerName name;

    SET(name.text, entry ? entry->gr_name : "");
    return name;
}

Path owner_home(uid_t uid)
{
    const struct passwd *entry = user_entry(NULL, uid);
    return path_format("%s", entry ? entry->pw_dir : "");
}

Owner owner_with_uid(uid_t uid, gid_t fallback_gid)
{
    const struct passwd *entry = user_entry(NULL, uid);
    return (Owner){ uid, entry ? entry->pw_gid : fallback_gid };
}

Owner owner_nobody(void)
{
    Owner nobody = { OVERFLOW_ID, OVERFLOW_ID };
    owner_find("nobody", &nobody);
    return nobody;
}

void owner_load_groups(Owner owner)
{
    if (groups.valid && groups.owner.uid == owner.uid && groups.owner.gid == owner.gid)
        return;

    const struct passwd *entry = getpwuid(owner.uid);
    groups.count = ARRAY_SIZE(groups.ids);
    if (entry)
        getgrouplist(entry->pw_name, owner.gid, groups.ids, &groups.count);
    groups.count = entry ? MIN(groups.count, (int)ARRAY_SIZE(groups.ids)) : 0;
    groups.owner = owner;
    groups.valid = true;
}

int owner_become(Owner owner)
{
    if (geteuid() != 0 || owner.uid == 0)
        return 0;

    owner_load_groups(owner);
    /* Not dumpable, or the owner could trace this process and take what it inherited from root. */
    if (setgroups((size_t)groups.count, groups.ids) < 0 || setresgid(owner.gid, owner.gid, owner.gid) < 0 ||
        setresuid(owner.uid, owner.uid, owner.uid) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return -errno;
    return setuid(0) == 0 ? -EPERM : 0;
}
