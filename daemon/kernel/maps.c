#include "kernel/maps.h"

#include <sys/sysmacros.h>

#include "base/file.h"

/* Not with sscanf(), which would take most of the time on a host with thousands of backends. */
bool maps_parse(char *line, MapsLine *ret)
{
    char *at;

    ret->start = strtoull(line, &at, 16);
    if (*at != '-')
        return false;
    ret->end = strtoull(at + 1, &at, 16);
    if (strlen(at) <= sizeof ret->rights)
        return false;
    memcpy(ret->rights, at + 1, sizeof ret->rights - 1);
    ret->rights[sizeof ret->rights - 1] = '\0';
    ret->offset = strtoull(at + sizeof ret->rights, &at, 16);

    unsigned long major = strtoul(at, &at, 16);
    if (*at != ':')
        return false;
    ret->device = makedev(major, strtoul(at + 1, &at, 16));
    ret->inode = strtoull(at, &at, 10);
    at[strcspn(at, "\n")] = '\0';
    ret->path = at + strspn(at, " ");
    return true;
}

FILE *maps_open(pid_t pid, const char *name)
{
    return fopen(PATH("/proc/%d/%s", pid, name), "re");
}
